# Outages that add up, for ../repeats.rs. Times are seconds, and spells are [first start, length, period, number].
# `pages` lists every alert that fires, and each must fire only once.
findings:
  - &forwarding 'id="ip-forwarding-off", level="critical", scope="node"'
  - &firewall 'id="forward-blocked", level="critical", scope="node"'
  - &proxy 'id="kube-proxy-down", level="critical", scope="node"'
  - &dns 'id="dns-no-endpoints", level="critical", scope="cluster"'
  - &replica 'id="dns-replica-failing", level="critical", scope="cluster"'
  - &complaint 'id="peer-pods-unreachable", level="critical", scope="node", subject="w2"'
  - &lossy 'id="dns-lossy", level="warning", scope="node"'
alerts:
  - &on_w2 'alertname="NodenetServiceNetworkFailing", id="ip-forwarding-off", node="w2", severity="critical"'
cases:
  - name: half the time
    findings:
      - {nodes: [w2], labels: *forwarding, open: [[0, 90, 180, 3]]}
      - {nodes: [cp, w1], labels: *complaint, open: [[5, 95, 180, 3]]}
    pages: [{alert: *on_w2, fires_by: 660, ends_by: 1260}]
  - name: half the time for long
    findings: [{nodes: [w2], labels: *forwarding, open: [[0, 90, 180, 11]]}]
    pages: [{alert: *on_w2, fires_by: 660, ends_by: 2700}]
  - name: 20 s in every 60
    needs_counter: true
    findings:
      - {nodes: [w2], labels: *forwarding, open: [[0, 20, 60, 20]]}
    pages: [{alert: *on_w2, fires_by: 720, ends_by: 2040}]
  - name: 20 s in every 60 and the peers complain for longer
    needs_counter: true
    findings:
      - {nodes: [w2], labels: *forwarding, open: [[0, 20, 60, 20]]}
      - {nodes: [cp, w1], labels: *complaint, open: [[5, 35, 60, 20]]}
    pages: [{alert: *on_w2, fires_by: 720, ends_by: 2040}]
  - name: spells that are nearly long enough by themselves
    findings: [{nodes: [w2], labels: *forwarding, open: [[0, 150, 300, 4]]}]
    pages: [{alert: *on_w2, fires_by: 720, ends_by: 1920}]
  - name: spells that each page by themselves do so twice
    findings: [{nodes: [w2], labels: *forwarding, open: [[0, 300, 480, 4]]}]
    pages:
      - {alert: *on_w2, fires_by: 280, ends_by: 460}
      - {alert: *on_w2, fires_by: 1380, ends_by: 2580}
  - name: a minute in every eight
    findings: [{nodes: [w2], labels: *forwarding, open: [[0, 60, 480, 4]]}]
    pages: [{alert: *on_w2, fires_by: 1320, ends_by: 2340}]
  - name: spells grow into a steady outage
    findings: [{nodes: [w2], labels: *forwarding, open: [[0, 90, 180, 3], [540, 1200, 1200, 1]]}]
    pages: [{alert: *on_w2, fires_by: 660, ends_by: 1920}]
  - name: the id changes
    findings:
      - {nodes: [w2], labels: *forwarding, open: [[0, 90, 360, 4]]}
      - {nodes: [w2], labels: *firewall, open: [[180, 90, 360, 4]]}
    pages: [{alert: 'node="w2"', fires_by: 720, ends_by: 2220}]
  - name: the id changes for good and then the outage is steady
    findings:
      - {nodes: [w2], labels: *forwarding, open: [[0, 90, 180, 3]]}
      - {nodes: [w2], labels: *firewall, open: [[540, 90, 180, 2], [900, 1000, 1000, 1]]}
    pages: [{alert: *on_w2, fires_by: 1800, ends_by: 2760}]
  - name: the agent restarts in a spell and in a gap
    restarts: [200, 480, 760]
    findings: [{nodes: [w2], labels: *forwarding, open: [[0, 90, 180, 7]]}]
    pages: [{alert: *on_w2, fires_by: 840, ends_by: 1980}]
  - name: the node cannot be scraped during its outages
    needs_counter: true
    unreachable: [[0, 90, 180, 6]]
    findings: [{nodes: [w2], labels: *forwarding, open: [[0, 90, 180, 6]]}]
    pages: [{alert: *on_w2, fires_by: 780, ends_by: 1800}]
  - name: only the peers notice
    findings: [{nodes: [cp, w1], labels: *complaint, open: [[0, 90, 180, 4]]}]
    pages: [{alert: 'id="peer-pods-unreachable", node="w2"', fires_by: 660, ends_by: 1440}]
  - name: a cause of the cluster that nodes see at different times
    findings:
      - {nodes: [cp, w1], labels: *dns, open: [[0, 90, 180, 4]]}
      - {nodes: [w2, w3], labels: *dns, open: [[15, 70, 180, 4]]}
    pages: [{alert: 'id="dns-no-endpoints", node=""', fires_by: 660, ends_by: 1440}]
  - name: a cause of the cluster changes its id
    findings:
      - {nodes: [cp, w1, w2], labels: *dns, open: [[0, 90, 360, 3]]}
      - {nodes: [cp], labels: *replica, open: [[180, 110, 360, 3]]}
      - {nodes: [w1, w2], labels: *replica, open: [[200, 60, 360, 3]]}
    pages: [{alert: 'alertname="NodenetDnsFailing", node=""', fires_by: 840, ends_by: 1920}]
  - name: irregular spells
    findings: [{nodes: [w2], labels: *forwarding, open: [[0, 70, 70, 1], [400, 100, 100, 1], [530, 65, 65, 1], [1100, 65, 65, 1]]}]
    pages: [{alert: *on_w2, fires_by: 1080, ends_by: 2040}]
  - name: a steady outage turns into spells
    needs_counter: true
    findings: [{nodes: [w2], labels: *forwarding, open: [[0, 400, 400, 1], [420, 70, 120, 8]]}]
    pages: [{alert: *on_w2, fires_by: 300, ends_by: 2220}]
  - name: three nodes at once
    findings: [{nodes: [w1, w2, w3], labels: *forwarding, open: [[0, 90, 180, 4]]}]
    pages: [{alert: 'id="ip-forwarding-off", node=""', fires_by: 660, ends_by: 1440}]
  - name: a steady cause beside them pages and ends by itself
    findings:
      - {nodes: [w2], labels: *forwarding, open: [[0, 90, 180, 10]]}
      - {nodes: [w2], labels: *proxy, open: [[700, 600, 600, 1]]}
    pages:
      - {alert: *on_w2, fires_by: 660, ends_by: 2520}
      - {alert: 'id="kube-proxy-down"', fires_by: 1020, ends_by: 1460}
  - name: warnings add up too
    findings: [{nodes: [w2], labels: *lossy, open: [[0, 240, 360, 6]]}]
    pages: [{alert: 'id="dns-lossy", severity="warning"', fires_by: 2040, ends_by: 2880}]

  - name: one blip
    findings: [{nodes: [w2], labels: *forwarding, open: [[0, 90, 90, 1]]}]
  - name: one blip of nearly two minutes
    findings: [{nodes: [w2], labels: *forwarding, open: [[0, 110, 110, 1]]}]
  - name: one blip whose cause is named late
    findings:
      - {nodes: [w2], labels: *firewall, open: [[0, 50, 50, 1]]}
      - {nodes: [w2], labels: *forwarding, open: [[10, 80, 80, 1]]}
  - name: two short outages
    findings:
      - {nodes: [w2], labels: *firewall, open: [[0, 20, 20, 1]]}
      - {nodes: [w2], labels: *forwarding, open: [[140, 20, 20, 1]]}
  - name: blips far apart
    findings: [{nodes: [w2], labels: *forwarding, open: [[0, 90, 1200, 2]]}]
  - name: blips of a few seconds
    needs_counter: true
    findings: [{nodes: [w2], labels: *forwarding, open: [[0, 5, 180, 12]]}]
  - name: a blip on each of three nodes
    findings:
      - {nodes: [w1], labels: *forwarding, open: [[0, 90, 90, 1]]}
      - {nodes: [w2], labels: *forwarding, open: [[180, 90, 90, 1]]}
      - {nodes: [w3], labels: *forwarding, open: [[360, 90, 90, 1]]}
  - name: a steady outage ends promptly and a blip after it is no page
    findings: [{nodes: [w2], labels: *forwarding, open: [[0, 600, 600, 1], [900, 20, 20, 1]]}]
    pages: [{alert: *on_w2, fires_by: 300, ends_by: 760}]
  - name: two steady causes outlast a restart and end apart
    restarts: [400]
    findings:
      - {nodes: [w2], labels: *forwarding, open: [[0, 900, 900, 1]]}
      - {nodes: [w2], labels: *proxy, open: [[0, 1200, 1200, 1]]}
    pages:
      - {alert: *on_w2, fires_by: 300, ends_by: 1060}
      - {alert: 'id="kube-proxy-down"', fires_by: 1100, ends_by: 1360}
