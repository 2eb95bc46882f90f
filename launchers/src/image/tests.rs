//! Unpacks layers that the tests make. Pulling is tested against real registries, in `tests/environments`.

use std::{
    fs,
    io::Write,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use proptest::{prelude::*, test_runner::RngSeed};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use tar::{EntryType, Header};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::{error::Problem, settings, store::Store, unpack::Unpacker};

/// Each entry is `FILE=TEXT`, `FOLDER/`, `LINK -> TARGET` or `HARD_LINK => TARGET`.
fn layer(entries: &[impl AsRef<str>]) -> Vec<u8> {
    let entry =
        |entry: &str| match (entry.split_once(" -> "), entry.split_once(" => "), entry.split_once('=')) {
            (Some((name, target)), ..) => member(EntryType::Symlink, name, target, 0o777, b""),
            (_, Some((name, target)), _) => member(EntryType::Link, name, target, 0o644, b""),
            (.., Some((name, text))) => member(EntryType::Regular, name, "", 0o644, text.as_bytes()),
            _ => member(EntryType::Directory, entry, "", 0o555, b""),
        };
    entries.iter().flat_map(|it| entry(it.as_ref())).collect()
}

/// Fills the header in directly, because the tar crate refuses to write a name with `..`.
fn member(kind: EntryType, name: &str, target: &str, mode: u32, data: &[u8]) -> Vec<u8> {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_mtime(1234);
    header.set_size(data.len() as u64);
    header.set_cksum();
    let mut bytes = [header.as_bytes(), data].concat();
    bytes.resize(bytes.len().next_multiple_of(512), 0);
    bytes
}

fn unpacker(max_size: u64) -> (TempDir, Unpacker) {
    let folder = tempfile::tempdir().unwrap();
    let unpacker = Unpacker::new(folder.path().join("root"), max_size, CancellationToken::new()).unwrap();
    (folder, unpacker)
}

fn listing(folder: &Path) -> Vec<String> {
    let entries = walkdir::WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter().flatten();
    let line = |entry: walkdir::DirEntry| {
        let name = entry.path().strip_prefix(folder).unwrap().display();
        match fs::read_link(entry.path()) {
            Ok(target) => format!("{name} -> {}", target.display()),
            Err(_) if entry.file_type().is_dir() => format!("{name}/"),
            Err(_) => format!("{name}={}", fs::read_to_string(entry.path()).unwrap()),
        }
    };
    entries.map(line).collect()
}

fn unpacked(layers: &[&[&str]]) -> Vec<String> {
    let (folder, mut unpacker) = unpacker(1 << 20);
    layers.iter().for_each(|entries| unpacker.apply(&*layer(entries)).unwrap());
    listing(&folder.path().join("root"))
}

#[test]
fn a_whiteout_hides_only_what_lower_layers_wrote() {
    let lower: &[&str] = &["./", "a/old=1", "a/sub/old=1", "b/x=1", "c=1", "d=1"];
    let upper: &[&str] = &["a/sub/new=2", "a/.wh..wh..opq=", "a/z=2", ".wh.b=", "c=2", ".wh.c=", "e/.wh.f="];
    assert_eq!(unpacked(&[lower, upper]), ["a/", "a/sub/", "a/sub/new=2", "a/z=2", "c=2", "d=1"]);
}

#[test]
fn a_later_layer_replaces_any_kind_with_any_other_and_writes_through_links() {
    let lower: &[&str] = &["usr/lib/", "lib -> /usr/lib", "a/x=1", "b=1", "c -> b", "one=1", "two => one"];
    let upper: &[&str] = &["lib/é=2", "a=2", "b/", "c=2", "one=2", "/three => ./two", "two => two"];
    assert_eq!(
        unpacked(&[lower, upper]),
        [
            "a=2",
            "b/",
            "c=2",
            "lib -> /usr/lib",
            "one=2",
            "three=1",
            "two=1",
            "usr/",
            "usr/lib/",
            "usr/lib/é=2"
        ]
    );
}

#[test]
fn devices_and_setuid_are_left_out_and_the_owner_can_read_and_remove_everything() {
    let (folder, mut unpacker) = unpacker(1 << 20);
    let members = [
        member(EntryType::Directory, "locked", "", 0, b""),
        member(EntryType::Regular, "locked/su", "", 0o6011, b"x"),
        member(EntryType::Char, "null", "", 0o666, b""),
        member(EntryType::Fifo, "pipe", "", 0o666, b""),
    ];
    unpacker.apply(&*members.concat()).unwrap();
    let root = folder.path().join("root");
    assert_eq!(listing(&root), ["locked/", "locked/su=x"]);
    let su = root.join("locked/su").metadata().unwrap();
    assert_eq!((su.mode() & 0o7777, su.mtime()), (0o511, 1234));
    assert_eq!(root.join("locked").metadata().unwrap().permissions().mode() & 0o700, 0o700);
}

#[test]
fn gzip_and_zstd_are_read_across_their_frames() {
    let (first, second) = (layer(&["a=1"]), layer(&["b=2"]));
    let gzip = |bytes: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    let zstd = |bytes: &[u8]| compress_to_vec(bytes, CompressionLevel::Fastest);
    let skipped = b"\x50\x2a\x4d\x18\x02\0\0\0hi".to_vec();
    for bytes in [[gzip(&first), gzip(&second)].concat(), [zstd(&first), skipped, zstd(&second)].concat()] {
        let (folder, mut unpacker) = unpacker(1 << 20);
        unpacker.apply(&*bytes).unwrap();
        assert_eq!(listing(&folder.path().join("root")), ["a=1", "b=2"]);
    }
}

#[test]
fn a_layer_that_is_too_large_or_broken_is_refused() {
    let refusal = |max_size, files, bytes: &[u8]| {
        let (_folder, mut unpacker) = unpacker(max_size);
        unpacker.files_left = files;
        unpacker.apply(bytes).unwrap_err().to_string()
    };
    let large = member(EntryType::Regular, "large", "", 0o644, &[0; 9000]);
    let long_name = member(EntryType::GNULongName, "././@LongLink", "", 0o644, &vec![b'a'; 2 << 20]);
    for (refusal, expected) in [
        (refusal(8192, 9, &large), "unpacks to more than 8.0 KiB"),
        (refusal(8192, 9, &layer(&["a/b/c/d="])), "unpacks to more than"),
        (refusal(1 << 30, 2, &layer(&["a=", "b=", "c="])), "files"),
        (refusal(1 << 30, 9, &long_name), "a header is over 1 MiB"),
        (refusal(1 << 30, 9, &large[..5000]), "ends inside"),
        (refusal(1 << 30, 9, &[7; 2000]), "no tar archive"),
        (refusal(1 << 30, 9, &layer(&["../x=1"])), "outside the image"),
        (refusal(1 << 30, 9, &layer(&["x => ../y"])), "outside the image"),
        (refusal(1 << 30, 9, &layer(&[".wh...="])), "hides no name"),
        (refusal(1 << 30, 9, &layer(&["a -> a", "a/x=1"])), "`a/x` in a layer"),
    ] {
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn a_config_gives_variables_only_for_this_platform() {
    let config = br#"{"config": {"Env": ["A=b=c", "HOME=/root", "broken", "PATH=/opt/bin"]}}"#;
    let variables: Vec<_> = settings::variables(config).unwrap().into_iter().collect();
    assert_eq!(variables, [("A".into(), "b=c".into()), ("PATH".into(), "/opt/bin".into())]);
    let other = settings::variables(br#"{"os": "linux", "architecture": "s390x", "config": null}"#);
    assert!(matches!(other, Err(Problem::Platform { offered, .. }) if offered == "linux/s390x"));
}

#[test]
fn a_folder_appears_whole_and_stays_while_it_is_held() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::new(folder.path().to_owned());
    fs::create_dir(folder.path().join(".left-by-a-crash")).unwrap();
    let draft = store.draft().unwrap();
    fs::write(draft.path().join("file"), "1").unwrap();
    store.remove(|_| true);
    assert_eq!(store.folders().count(), 0);

    let held = draft.publish("a").unwrap();
    drop((draft, store.draft().unwrap()));
    store.remove(|_| true);
    assert_eq!(listing(folder.path()), ["a/", "a/file=1"]);

    drop(held);
    store.remove(|_| true);
    assert!(listing(folder.path()).is_empty() && store.open("a").is_none());
}

fn entries() -> impl Strategy<Value = Vec<String>> {
    let name = "(a|b|etc|outside)(/(a|b|secret|passwd|\\.wh\\.secret|\\.wh\\.\\.wh\\.\\.opq)){0,2}";
    let target = "(\\.\\.|\\.\\./\\.\\.|\\.\\./outside|OUTSIDE|/|a|b|missing/\\.\\./a)(/secret|/\\.\\.)?";
    let rest = prop_oneof![
        Just("=new".to_owned()),
        Just("/".to_owned()),
        target.prop_map(|target| format!(" -> {target}")),
        target.prop_map(|target| format!(" => {target}")),
    ];
    prop::collection::vec((name, rest).prop_map(|(name, rest)| name + &rest), 1..12)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, cases: 400, ..Default::default() })]

    #[test]
    fn no_layer_touches_anything_outside_its_folder(entries in entries()) {
        let (folder, mut unpacker) = unpacker(1 << 20);
        let outside = folder.path().join("outside");
        fs::create_dir(&outside).unwrap();
        fs::write(outside.join("secret"), "kept").unwrap();
        // One layer for each entry, so that the rest are tried after a refusal.
        for entry in entries {
            let _ = unpacker.apply(&*layer(&[entry.replace("OUTSIDE", outside.to_str().unwrap())]));
        }
        let _ = settings::write_system_files(&folder.path().join("root"));

        let (inside, rest): (Vec<_>, Vec<_>) = listing(folder.path()).into_iter().partition(|line| line.starts_with("root/"));
        prop_assert_eq!(rest, ["outside/", "outside/secret=kept"]);
        prop_assert!(!inside.iter().any(|line| line.contains("kept")));
    }
}
