//! What each counter of dropped packets means, how far it can be trusted, and what to do about it.

use crate::model::Counter;

/// What it takes to believe that a rising counter harms the node.
#[derive(Clone, Copy, PartialEq)]
pub enum Proof {
    /// It is a real share of the traffic. Whose packets it hits is chance.
    Share,
    /// It rises steadily. It is about a small part of the traffic, on which everyone depends.
    Rate,
    /// Probes are lost too. It may otherwise be hitting only those who cause it.
    LostProbes,
    /// Probes are lost too, and it has leapt. It rises on healthy nodes, or a tenant can raise it.
    LeapAndLostProbes,
}

#[derive(Clone, Copy)]
pub struct Meaning {
    /// As the command shows it.
    pub name: &'static str,
    /// Completes "This node drops packets:".
    pub cause: &'static str,
    pub proof: Proof,
    /// Shows the counter. For a link's counter, the link's name follows.
    pub command: &'static str,
    pub remedy: &'static str,
}

const LINK: &str = "ip -s -s link show";
const QUEUES: &str = "tc -s qdisc show dev";
const DRIVER: &str = "ethtool -S";
const LARGER_INSTANCE: &str = "If it keeps rising, spread the traffic over more nodes, or use a larger instance type.";

/// `None` for those that count no dropped packet.
pub fn meaning(counter: Counter) -> Option<Meaning> {
    use Proof::*;
    let (name, cause, proof, command, remedy) = match counter {
        Counter::ReceiveErrors => (
            "RX errors",
            "they arrive damaged",
            Share,
            LINK,
            "If it keeps rising, have the cable, the optic and the switch port checked.",
        ),
        Counter::SendErrors => (
            "TX errors",
            "the card fails to send them",
            Share,
            LINK,
            "If it keeps rising, read the kernel's log, and compare the link's speed and duplex with the switch's.",
        ),
        Counter::ReceiveOverruns => (
            "RX missed",
            "the card's receive ring is full",
            Share,
            LINK,
            "If it keeps rising, see whether the CPUs are busy, and whether ethtool -g allows a larger ring.",
        ),
        Counter::ReceiveDrops => (
            "RX dropped",
            "the kernel discards them as they arrive",
            LeapAndLostProbes,
            LINK,
            "If it keeps rising, look for the reason in ethtool -S and in the kernel's log.",
        ),
        Counter::SendDrops => (
            "TX dropped",
            "the driver discards them before they are sent",
            LeapAndLostProbes,
            LINK,
            "If it keeps rising, look for the reason in ethtool -S and in the kernel's log.",
        ),
        Counter::QueueDrops => (
            "the root qdisc's dropped",
            "a qdisc discards them, though nothing waits in it",
            LostProbes,
            QUEUES,
            "If it keeps rising, find out who set that qdisc up. It may be left from a test, or have too small a limit.",
        ),
        Counter::FilterDrops => (
            "the ingress or clsact qdisc's dropped",
            "a tc filter discards them",
            LeapAndLostProbes,
            QUEUES,
            "If it keeps rising, list the link's filters with tc filter show, and find out who added them.",
        ),
        Counter::InboundAllowance => (
            "bw_in_allowance_exceeded",
            "it receives more than AWS allows the instance",
            LostProbes,
            DRIVER,
            LARGER_INSTANCE,
        ),
        Counter::OutboundAllowance => (
            "bw_out_allowance_exceeded",
            "it sends more than AWS allows the instance",
            LostProbes,
            DRIVER,
            LARGER_INSTANCE,
        ),
        Counter::PacketAllowance => (
            "pps_allowance_exceeded",
            "there are more a second than AWS allows the instance",
            LostProbes,
            DRIVER,
            LARGER_INSTANCE,
        ),
        Counter::ConntrackAllowance => (
            "conntrack_allowance_exceeded",
            "its security groups track as many connections as AWS allows, so new ones fail",
            Rate,
            DRIVER,
            "If it keeps rising, have clients reuse their connections, or use a larger instance type.",
        ),
        Counter::LinkLocalAllowance => (
            "linklocal_allowance_exceeded",
            "it sends more than AWS allows to the VPC's DNS, metadata and time services, so lookups time out",
            Rate,
            DRIVER,
            "If it keeps rising, spread the DNS replicas over more nodes, or cache on each node with NodeLocal DNSCache.",
        ),
        Counter::SoftnetDrops => (
            "the second column of softnet_stat",
            "a CPU's backlog of received packets is full",
            LeapAndLostProbes,
            "cat /proc/net/softnet_stat",
            "If it keeps rising, see which CPU is busy with interrupts, and consider a larger net.core.netdev_max_backlog.",
        ),
        Counter::ConntrackInsertFailures => (
            "conntrack's insert_failed",
            "conntrack cannot add their connections",
            LeapAndLostProbes,
            "conntrack -S",
            "If it keeps rising, look for a client that opens very many connections to one address.",
        ),
        Counter::UdpMemoryErrors => (
            "UdpMemErrors",
            "UDP sockets hold as much memory as net.ipv4.udp_mem allows",
            LostProbes,
            "nstat -asz 'Udp*MemErrors'",
            "If it keeps rising, find the sockets with long queues in ss -uanmp.",
        ),
        Counter::UdpBufferErrors => (
            "UdpRcvbufErrors",
            "the buffers of its UDP sockets are full",
            LeapAndLostProbes,
            "nstat -asz 'Udp*RcvbufErrors'",
            "If it keeps rising, find the sockets that drop in ss -uanmp, and check net.core.rmem_default.",
        ),
        Counter::ConntrackInvalid | Counter::TcpRetransmits | Counter::TcpSegmentsSent => return None,
    };
    Some(Meaning { name, cause, proof, command, remedy })
}
