//! Counting lease files.

use std::os::fd::AsRawFd;
use std::time::{Duration, UNIX_EPOCH};

use super::*;

fn disk() -> Disk {
    Disk::with_ipam(json!({"subnet": "10.244.1.0/24"}))
}

fn addresses(disk: &mut Disk) -> Vec<String> {
    disk.read().leases.get().unwrap().iter().map(|lease| lease.address.to_string()).collect()
}

#[test]
fn any_file_named_as_an_address_is_a_lease() {
    let mut disk = disk();
    for name in ["10.244.1.10", "10.244.1.9", "fd00::a", "lock", "last_reserved_ip.0", "10.244.1.3~", "fd00::0b"] {
        disk.write(&format!("{LEASES}/{name}"), "");
    }
    // Nothing can be read from this one.
    std::os::unix::fs::symlink("gone", disk.path(LEASES).join("10.244.1.11")).unwrap();
    let oldest = fs::File::open(disk.path(LEASES).join("10.244.1.9")).unwrap();
    oldest.set_modified(UNIX_EPOCH + Duration::from_secs(1000)).unwrap();
    assert_eq!(addresses(&mut disk), ["10.244.1.9", "10.244.1.10", "10.244.1.11", "fd00::a"]);
    assert_eq!(disk.read().leases.items()[0].modified, Some(1000));
}

#[test]
fn a_folder_not_yet_created_is_empty_and_one_not_mounted_is_unknown() {
    let mut disk = disk();
    assert_mentions(disk.read().leases.why_unknown().unwrap(), &[LEASES, "hostPaths.cniData"]);
    fs::create_dir_all(disk.path("/var/lib/cni")).unwrap();
    assert_eq!(disk.read().leases, Observed::Present(vec![]));
    disk.write(CONF, conflist(json!({"subnet": "10.244.1.0/24", "dataDir": "/var/lib/other"})));
    assert_mentions(disk.read().leases.why_unknown().unwrap(), &["/var/lib/other/pods", "hostPaths.cniData"]);
}

#[test]
fn a_folder_deleted_under_its_mount_is_unknown() {
    // An open descriptor keeps the folder as a mount would.
    let folder = TempDir::new_in("/dev/shm").unwrap();
    let held = fs::File::open(folder.path()).unwrap();
    folder.close().unwrap();
    let path = format!("/proc/self/fd/{}/pods", held.as_raw_fd());
    let leases = LeaseReader::default().read(&NodeFiles::new("/".into(), Default::default()), Path::new(&path));
    assert_mentions(leases.why_unknown().unwrap(), &["deleted or replaced"]);
}

#[test]
fn every_change_is_seen_at_the_next_read() {
    let mut disk = disk();
    for number in 2..40 {
        // Once, long enough for the scan before it to be kept.
        if number == 20 {
            std::thread::sleep(Duration::from_millis(1200));
            assert_eq!(addresses(&mut disk), addresses(&mut disk));
        }
        disk.write(&format!("{LEASES}/10.244.1.{number}"), "");
        assert_eq!(addresses(&mut disk).len(), number - 1);
    }
}
