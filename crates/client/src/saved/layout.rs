//! Where each file lies in a bundle.

const TOP: &str = "nodenet-bundle";

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Kind<'a> {
    Snapshot,
    /// The records of the node's incidents.
    List,
    /// By its id.
    Incident(&'a str),
}

pub fn manifest() -> String {
    format!("{TOP}/bundle.json")
}

pub fn path_of(node: &str, kind: Kind) -> String {
    let folder = format!("{TOP}/nodes/{}", folder_of(node));
    match kind {
        Kind::Snapshot => format!("{folder}/snapshot.json"),
        Kind::List => format!("{folder}/incidents.json"),
        Kind::Incident(id) => format!("{folder}/incidents/{}.json", folder_of(id)),
    }
}

/// A Node's name as it is. What else an agent may call itself cannot lead out of the folder when it is unpacked.
pub fn folder_of(node: &str) -> String {
    let safe = |(index, c): (usize, char)| match c {
        c if c.is_ascii_alphanumeric() || (index > 0 && "-.".contains(c)) => c,
        _ => '_',
    };
    let folder: String = node.chars().take(253).enumerate().map(safe).collect();
    if folder.is_empty() { "_".into() } else { folder }
}

/// The node's folder that a file lies in, and what it should be. `None` for a file that is none of ours.
pub(super) fn place_of(path: &str) -> Option<(Option<&str>, Kind<'_>)> {
    match path.strip_suffix(".json")?.split('/').collect::<Vec<_>>()[..] {
        // macOS packs a `._` twin beside each file.
        [.., name] if name.starts_with('.') => None,
        [.., "nodes", folder, "incidents", id] => Some((Some(folder), Kind::Incident(id))),
        [.., "nodes", folder, "incidents"] => Some((Some(folder), Kind::List)),
        [.., "nodes", folder, "snapshot"] => Some((Some(folder), Kind::Snapshot)),
        _ => Some((None, Kind::Snapshot)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_gives_back_its_node_and_no_name_leads_out() {
        for (node, folder) in [("w1.example.com", "w1.example.com"), ("nodes", "nodes"), ("../x", "_._x"), ("", "_")] {
            for kind in [Kind::Snapshot, Kind::List, Kind::Incident("20260102-030405-3fa9c1")] {
                assert_eq!(place_of(&path_of(node, kind)), Some((Some(folder), kind)));
            }
        }
    }
}
