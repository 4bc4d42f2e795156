use super::*;

const DRAFT: &str = "state.json.new";

const LONG: Duration = Duration::from_secs(60);

fn owner() -> Owner {
    Owner { node: "w1".into(), cluster: "a".into() }
}

/// A new agent's store, once the disk has answered.
fn open(folder: &Path) -> Store {
    let store = Store::open(Some(folder), owner());
    assert!(store.flush(LONG));
    store
}

fn save(store: &mut Store, state: &impl Serialize) -> Option<String> {
    store.save(state);
    assert!(store.flush(LONG));
    store.note()
}

fn names(folder: &Path) -> Vec<String> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn the_last_state_outlives_a_restart() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("not/made/yet");
    let mut store = open(&folder);
    assert_eq!((store.load::<u32>(), store.note()), (None, None));
    (0..100).for_each(|number| store.save(&number));
    assert_eq!(save(&mut store, &100), None);
    assert_eq!(names(&folder), [FILE]);
    assert_eq!(open(&folder).load(), Some(100));
}

#[test]
fn switched_off_it_does_and_says_nothing() {
    let mut store = Store::open(None, owner());
    assert_eq!(save(&mut store, &"x".repeat(LARGEST)), None);
    assert_eq!(store.load::<String>(), None);
}

#[test]
fn an_unusable_file_is_named_and_kept_aside() {
    let saved = |version, node, cluster, state| {
        format!(r#"{{"version":{version},"owner":{{"node":"{node}","cluster":"{cluster}"}},"state":{state}}}"#)
    };
    let sound = saved(1, "w1", "a", "7");
    for (text, cause) in [
        (String::new(), "is cut short"),
        (sound[..30].to_owned(), "is cut short"),
        ("\0".repeat(4096), "is corrupt"),
        (saved(1, "w1", "a", "[]"), "is corrupt"),
        (saved(1, "w1", "a", &"[".repeat(100_000)), "is corrupt"),
        (sound.clone() + &" ".repeat(LARGEST), "larger than 1 MiB"),
        (r#"{"version":2,"owner":7}"#.into(), "has version 2"),
        (saved(1, "w2", "a", "7"), "another node"),
        (saved(1, "w1", "b", "7"), "another CA"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(FILE), &text).unwrap();
        let mut store = open(folder.path());
        assert_eq!(store.load::<u32>(), None, "{cause}");
        let note = save(&mut store, &8).unwrap();
        assert!(note.contains(cause) && note.contains(ASIDE), "{note}");
        assert_eq!(fs::read_to_string(folder.path().join(ASIDE)).unwrap(), text);
        assert_eq!(open(folder.path()).load(), Some(8));
    }
    assert_eq!(decode(sound.as_bytes(), &owner()), Ok(7));
}

#[test]
fn a_failed_save_keeps_the_old_file_and_is_noted_until_one_works() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = open(folder.path());
    save(&mut store, &"old");
    assert!(save(&mut store, &"x".repeat(LARGEST)).unwrap().contains("larger than 1 MiB"));
    fs::create_dir(folder.path().join(DRAFT)).unwrap();
    assert!(save(&mut store, &"new").unwrap().starts_with("Nothing is saved"));
    assert_eq!(open(folder.path()).load(), Some("old".to_owned()));

    fs::remove_dir(folder.path().join(DRAFT)).unwrap();
    fs::write(folder.path().join(DRAFT), "left by a crash").unwrap();
    assert_eq!(save(&mut store, &"new"), None);
    assert_eq!(open(folder.path()).load(), Some("new".to_owned()));
}

#[test]
fn a_folder_that_cannot_be_written_is_noted_before_the_first_save() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut store = open(&file.path().join("data"));
    assert_eq!(store.load::<u32>(), None);
    assert!(store.note().unwrap().starts_with("Nothing is saved across restarts: cannot write to"));

    let why = |errno: rustix::io::Errno| cannot_write(Path::new("/data"), &errno.into());
    assert!(why(rustix::io::Errno::NOSPC).contains("the disk that holds /data is full"));
    assert!(why(rustix::io::Errno::ACCESS).contains("security.nonRoot"));
}

#[test]
fn a_slow_disk_holds_up_nothing_and_its_state_is_used_when_it_comes() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = open(folder.path());
    save(&mut store, &7);
    let (release, held) = std::sync::mpsc::channel::<()>();
    store.run(move |_| held.recv());
    assert_eq!(store.load::<u32>(), None);
    store.save(&1);
    assert_eq!(store.load_late::<u32>(), None);
    assert!(store.note().unwrap().contains("is still being read"));
    drop(release);
    assert!(store.flush(LONG));
    assert_eq!((open(folder.path()).load(), names(folder.path())), (Some(7), vec![FILE.to_owned()]));
    assert_eq!([store.load_late(), store.load_late()], [Some(7), None]);
    assert_eq!(save(&mut store, &8), None);
    assert_eq!(open(folder.path()).load(), Some(8));
}

#[test]
fn a_cluster_is_known_by_its_ca_however_that_is_saved() {
    let pem = || rcgen::generate_simple_self_signed(["ca".to_owned()]).unwrap().cert.pem();
    let ca = pem();
    assert_eq!(Owner::new("w1", &ca), Owner::new("w1", &format!("# note\n{}\n", ca.replace('\n', "\r\n"))));
    assert_ne!(Owner::new("w1", &ca), Owner::new("w1", &pem()));
}

#[test]
fn a_file_of_version_1_opens_whole() {
    let bytes = include_bytes!("version-1.json");
    let saved: Saved<serde_json::Value> = serde_json::from_slice(bytes).unwrap();
    let state: nodenet_core::model::SavedState = decode(bytes, &saved.owner).unwrap();
    assert_eq!(state.onsets[0].id, "ip-forwarding-off");
    let mut expected = saved.state;
    let claim = &mut expected["onsets"][0]["claim"];
    claim["steps"] = serde_json::json!([{"text": claim["next_step"]}]);
    assert_eq!(serde_json::to_value(state).unwrap(), expected);
}
