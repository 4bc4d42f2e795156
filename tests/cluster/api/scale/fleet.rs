//! The cluster around the agent: grown, churned and rolled out, with the network kept in step with the API.

use std::fs;
use std::ops::Range;

use anyhow::Result;
use serde_json::{Value, json};

use super::loader::{create_node, create_pod, delete_pod, put_slice, run_pod, touch_node, write};
use super::objects::{self, Placed};
use crate::harness::Lab;

/// Host numbers in a node's ranges. A replaced pod takes the next one up.
const FIRST_CANARY: usize = 2;
const FIRST_DNS: usize = 100;
const FIRST_OWN_POD: usize = 3;

pub struct Size {
    pub nodes: usize,
    pub dns_pods: usize,
    pub other_pods: usize,
    pub own_pods: usize,
}

/// The pods behind one Service.
struct Group {
    namespace: &'static str,
    service: &'static str,
    ports: Value,
    template: Value,
    pods: Vec<Option<Placed>>,
    /// The host number that each has, or had last.
    hosts: Vec<usize>,
    /// The first one's node; the others follow it.
    first_node: usize,
    first_host: usize,
    written: Vec<Value>,
}

impl Group {
    fn new(
        namespace: &'static str,
        service: &'static str,
        ports: Value,
        template: Value,
        first: (usize, usize),
    ) -> Self {
        let (first_node, first_host) = first;
        Self {
            namespace,
            service,
            ports,
            template,
            pods: vec![],
            hosts: vec![],
            first_node,
            first_host,
            written: vec![],
        }
    }

    /// Starts pods until there are `count`, and in the places of those that were stopped.
    fn fill(&mut self, lab: &Lab, count: usize) -> Result<()> {
        self.pods.resize(count, None);
        self.hosts.resize(count, self.first_host - 1);
        let mut started = Vec::new();
        for (place, pod) in self.pods.iter_mut().enumerate().filter(|(_, pod)| pod.is_none()) {
            self.hosts[place] += 1;
            let name = format!("{}-{place:04}-{}", self.service, self.hosts[place]);
            started.push(pod.insert(Placed::new(name, self.first_node + place, self.hosts[place])).clone());
        }
        write(lab, started.iter().map(|pod| run_pod(self.namespace, pod, &self.template)))
    }

    /// Deletes pods and takes them out of the slices; then their addresses fall silent.
    fn stop(&mut self, lab: &Lab, places: &[usize]) -> Result<Vec<Placed>> {
        let stopped: Vec<_> = places.iter().filter_map(|&place| self.pods[place].take()).collect();
        write(lab, stopped.iter().map(|pod| delete_pod(self.namespace, pod)))?;
        self.write_slices(lab)?;
        Ok(stopped)
    }

    fn write_slices(&mut self, lab: &Lab) -> Result<()> {
        let slices = objects::slices(self.namespace, self.service, &self.ports, &self.pods);
        let changed = slices.iter().enumerate().filter(|&(place, slice)| self.written.get(place) != Some(slice));
        write(lab, changed.map(|(place, slice)| put_slice(slice, place < self.written.len())))?;
        self.written = slices;
        Ok(())
    }

    /// Replaces the pods that were stopped last time, and stops those at `places`.
    fn roll(&mut self, lab: &Lab, places: &[usize]) -> Result<()> {
        self.fill(lab, self.pods.len())?;
        let stopped = self.stop(lab, places)?;
        let silence = |pod: &Placed| {
            let [v4, v6] = &pod.addresses;
            format!("add element inet scale gone4 {{ {v4} }}\nadd element inet scale gone6 {{ {v6} }}\n")
        };
        run_batch(lab, "w2", "nft -f", &stopped.iter().map(silence).collect::<String>())
    }
}

fn run_batch(lab: &Lab, node: &str, program: &str, lines: &str) -> Result<()> {
    let file = lab.state.join("batch");
    fs::write(&file, lines)?;
    lab.sh(node, &format!("{program} {}", file.display())).map(drop)
}

pub struct Fleet<'a> {
    lab: &'a Lab,
    size: Size,
    canaries: Group,
    dns: Group,
    churned: usize,
}

impl<'a> Fleet<'a> {
    pub fn new(lab: &'a Lab) -> Result<Self> {
        for namespace in ["default", "kube-system", "nodenet"] {
            let metadata = json!({"name": "default", "namespace": namespace});
            lab.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}).to_string())?;
        }
        lab.apply(&objects::dns_service().to_string())?;
        let canary =
            lab.kubectl(&["-n", "nodenet", "get", "daemonset/nodenet-canary", "-o", "jsonpath={.spec.template}"])?;
        let canary = serde_json::from_str(&canary)?;
        Ok(Self {
            lab,
            size: Size { nodes: 0, dns_pods: 0, other_pods: 0, own_pods: 0 },
            canaries: Group::new("nodenet", "nodenet-peers", objects::canary_ports(), canary, (0, FIRST_CANARY)),
            dns: Group::new("kube-system", "kube-dns", objects::dns_ports(), objects::workload(10), (1, FIRST_DNS)),
            churned: 0,
        })
    }

    pub fn grow(&mut self, size: Size) -> Result<()> {
        let lab = self.lab;
        let route = |node| {
            let [v4, v6] = objects::pod_ranges(node);
            format!("route add {v4} via 198.51.100.12\nroute add {v6} via fd00:1::12\n")
        };
        let hosts = "route replace 10.64.0.0/16 via 198.51.100.12\nroute replace fd00:64::/64 via fd00:1::12\n";
        let routes: String = (self.size.nodes.max(1)..size.nodes).map(route).collect();
        run_batch(lab, "w1", "ip -batch", &(routes + hosts))?;
        write(lab, (self.size.nodes..size.nodes).map(create_node))?;
        for (group, count) in [(&mut self.canaries, size.nodes), (&mut self.dns, size.dns_pods)] {
            group.fill(lab, count)?;
            group.write_slices(lab)?;
        }
        self.start_own_pods(self.size.own_pods..size.own_pods)?;
        let (light, new_pods) = (objects::workload(0), self.size.other_pods..size.other_pods);
        self.size = size;
        write(lab, new_pods.map(|number| create_pod("default", &self.other_pod(number), &light)))
    }

    fn other_pod(&self, number: usize) -> Placed {
        Placed::new(format!("other-{number}"), 1 + number % (self.size.nodes - 1), 200)
    }

    fn own_pod(number: usize) -> Placed {
        Placed::new(format!("own-{number}"), 0, FIRST_OWN_POD + number)
    }

    /// They have leases and no sandbox.
    fn start_own_pods(&self, numbers: Range<usize>) -> Result<()> {
        let (pods, heavy): (Vec<_>, _) = (numbers.map(Self::own_pod).collect(), objects::workload(30));
        for pod in &pods {
            for address in &pod.addresses {
                let lease = self.lab.state.join("w1/var/lib/cni/networks/lab").join(address);
                fs::write(lease, format!("{}\r\neth0", pod.name))?;
            }
        }
        write(self.lab, pods.iter().map(|pod| run_pod("default", pod, &heavy)))
    }

    pub fn replace_own_pods(&self, numbers: Range<usize>) -> Result<()> {
        write(self.lab, numbers.clone().map(|number| delete_pod("default", &Self::own_pod(number))))?;
        self.start_own_pods(numbers)
    }

    /// One step of ordinary life elsewhere: 50 pods and 2 canaries replaced, 50 Nodes updated, and in every second
    /// step a DNS pod replaced.
    pub fn churn(&mut self) -> Result<()> {
        self.churned += 1;
        let (step, light) = (self.churned, objects::workload(0));
        let replace = |number| {
            let pod = self.other_pod((step * 50 + number) % self.size.other_pods);
            [delete_pod("default", &pod), create_pod("default", &pod, &light)].into_iter().flatten().collect()
        };
        let other_node = || fastrand::usize(1..self.size.nodes);
        write(self.lab, (0..50).map(replace).chain((0..50).map(|_| touch_node(other_node(), step))))?;
        self.canaries.roll(self.lab, &[other_node(), other_node()])?;
        let dns_pod = step.is_multiple_of(2).then(|| fastrand::usize(..self.size.dns_pods));
        self.dns.roll(self.lab, dns_pod.as_slice())
    }

    pub fn roll_canaries(&mut self, nodes: &[usize]) -> Result<()> {
        self.canaries.roll(self.lab, nodes)
    }
}
