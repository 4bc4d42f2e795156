# The node's folders on each platform. Every platform starts from `kubeadm`.
kubeadm:
  cniConf: /etc/cni/net.d
  # The parent of networks/: a mounted folder that is deleted and made again reads as empty for ever.
  cniData: /var/lib/cni
  flannel: /run/flannel
  resolvConf: /etc/resolv.conf
k3s:
  cniConf: /var/lib/rancher/k3s/agent/etc/cni/net.d
rke2: {}
kind:
  cniData: /run/cni-ipam-state
  flannel: none
gke:
  flannel: none
eks:
  flannel: none
microk8s:
  cniConf: /var/snap/microk8s/current/args/cni-network
  flannel: /var/snap/microk8s/common/run/flannel
talos: {}
aks:
  flannel: none
openshift:
  cniConf: /etc/kubernetes/cni/net.d
  flannel: none
