//! What an output may replace, and what it leaves alone.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use testbed_labfile::BadInput;
use testbed_results::drawing;
use testbed_results::output::{Kind, Output};

const CAPTURE: &[u8] = b"\x0a\x0d\x0d\x0a\x1c\0\0\0\x4d\x3c\x2b\x1a earlier";

fn write_picture(path: &Path) {
    let output = Output::check(path, Kind::Picture).unwrap();
    output.write(b"new").unwrap();
}

fn is_refused(path: &Path, kind: Kind) -> bool {
    Output::check(path, kind).is_err_and(|why| why.is::<BadInput>())
}

#[test]
fn a_picture_of_any_format_is_replaced_and_stays_private() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("picture");
    let lab = testbed_labfile::load("dumbbell", &[]).unwrap();
    let svg = drawing::svg(&lab);
    for picture in [svg, drawing::dot(&lab), drawing::mermaid(&lab)] {
        fs::write(&path, picture).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        assert!(is_refused(&path, Kind::Capture));
        write_picture(&path);
        assert_eq!(fs::read(&path).unwrap(), b"new");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn other_files_folders_and_links_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::write(path("lab"), "---\ntopology: single\n").unwrap();
    fs::write(path("logo"), "<svg xmlns='http://www.w3.org/2000/svg'/>").unwrap();
    fs::write(path("capture"), CAPTURE).unwrap();
    symlink("capture", path("link")).unwrap();
    symlink("nothing", path("dangling")).unwrap();
    for name in ["lab", "logo", "link", "dangling", "."] {
        for kind in [Kind::Picture, Kind::Capture, Kind::ManPage, Kind::Other] {
            assert!(is_refused(&path(name), kind), "{name}");
        }
    }
}

#[test]
fn empty_files_and_pipes_are_written_in_place() {
    let mut empty = tempfile::NamedTempFile::new().unwrap();
    write_picture(empty.path());
    assert_eq!(io::read_to_string(&mut empty).unwrap(), "new");

    let (mut reader, writer) = io::pipe().unwrap();
    write_picture(format!("/dev/fd/{}", writer.as_raw_fd()).as_ref());
    let mut received = [0; 3];
    reader.read_exact(&mut received).unwrap();
    assert_eq!(&received, b"new");
}

#[test]
fn an_earlier_capture_stays_until_the_new_one_is_published() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("capture");
    fs::write(&path, CAPTURE).unwrap();
    let output = Output::check(&path, Kind::Capture).unwrap();
    assert!(output.replaces());

    drop(output.open().unwrap());
    assert_eq!(fs::read(&path).unwrap(), CAPTURE);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);

    let opened = output.open().unwrap();
    let mut recorder: File = opened.file().try_clone().unwrap();
    opened.publish().unwrap();
    recorder.write_all(b"new").unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"new");
}

#[test]
fn a_file_that_appears_after_the_check_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("picture");
    let output = Output::check(&path, Kind::Picture).unwrap();
    fs::write(&path, "mine").unwrap();
    assert!(output.write(b"new").is_err());
    assert_eq!(fs::read(&path).unwrap(), b"mine");
}
