//! The defaults that come from the machine. Only Linux runs an agent; elsewhere settings are only checked.

/// Kubelet puts it in lower case to name the Node.
pub fn name() -> String {
    cfg_select! {
        target_os = "linux" => rustix::system::uname().nodename().to_string_lossy().into_owned(),
        _ => String::new(),
    }
}

pub fn is_root() -> bool {
    cfg_select! {
        target_os = "linux" => rustix::process::geteuid().is_root(),
        _ => false,
    }
}
