use std::fs::{self, OpenOptions};
use std::io::Write;
use std::ops::Range;
use std::path::Path;

use super::*;

fn lines(numbers: Range<u32>) -> String {
    let line = |n| {
        let time = Time(1_798_848_000_000_000 + i64::from(n) * 1_000_000);
        format!(
            r#"{{"verb":"get","requestURI":"/api/v1/nodes/{n}","user":{{"username":"u"}},"stageTimestamp":"{time}"}}"#
        ) + "\n"
    };
    numbers.map(line).collect()
}

fn append(path: &Path, text: &str) {
    OpenOptions::new().create(true).append(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
}

struct Log {
    folder: tempfile::TempDir,
    follower: Follower,
    gaps: u64,
}

impl Log {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            follower: Follower { live: folder.path().join("audit.log"), position: None, open: None },
            folder,
            gaps: 0,
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, numbers: Range<u32>) {
        append(&self.follower.live, &lines(numbers));
    }

    fn rotate(&self, name: &str) {
        fs::rename(&self.follower.live, self.path(name)).unwrap();
    }

    fn restart(&mut self) {
        self.follower.open = None;
    }

    #[track_caller]
    fn expect(&mut self, numbers: Range<u32>) {
        let readings: Vec<_> = (0..200).filter_map(|_| self.follower.step().unwrap()).collect();
        self.gaps += readings.iter().map(|reading| reading.gaps).sum::<u64>();
        let read: Vec<u32> = readings
            .iter()
            .flat_map(|reading| reading.events.unpack().unwrap())
            .map(|event| event.name.parse().unwrap())
            .collect();
        assert_eq!(read, numbers.collect::<Vec<_>>());
    }
}

#[test]
fn the_old_file_is_drained_before_the_new_one() {
    let mut log = Log::new();
    log.write(0..3);
    log.expect(0..3);
    log.write(3..5);
    log.rotate("audit-2027-01-02T00-00-05.000.log");
    log.write(5..7);
    log.rotate("audit-2027-01-02T00-00-07.000.log");
    log.write(7..9);
    log.expect(3..9);
    assert_eq!(log.gaps, 0);
}

#[test]
fn half_a_line_waits_for_its_end() {
    let mut log = Log::new();
    let text = lines(0..2);
    append(&log.follower.live, &text[..text.len() - 20]);
    log.expect(0..1);
    log.restart();
    append(&log.follower.live, &text[text.len() - 20..]);
    log.expect(1..2);
}

#[test]
fn a_restart_finds_its_place_in_a_file_that_was_rotated_and_compressed() {
    let mut log = Log::new();
    log.write(0..5000);
    log.expect(0..5000);
    log.restart();
    fs::write(log.path("audit.log.1.zst"), zstd::encode_all(lines(0..5003).as_bytes(), 1).unwrap()).unwrap();
    fs::write(&log.follower.live, lines(5003..5005)).unwrap();
    log.expect(5000..5005);
    assert_eq!(log.gaps, 0);
}

#[test]
fn copytruncate_loses_nothing_even_when_the_file_has_outgrown_the_offset() {
    let mut log = Log::new();
    log.write(0..3);
    log.expect(0..3);
    log.write(3..4);
    fs::copy(&log.follower.live, log.path("audit.log.1")).unwrap();
    fs::write(&log.follower.live, lines(4..20)).unwrap();
    log.expect(3..20);
}

#[test]
fn a_file_deleted_while_we_were_away_is_a_gap_and_older_ones_are_not_read_again() {
    let mut log = Log::new();
    append(&log.path("audit.log.2"), &lines(0..2));
    append(&log.path("audit-policy.log"), &lines(90..91));
    log.write(2..4);
    log.expect(0..4);
    log.restart();
    fs::write(&log.follower.live, lines(10..12)).unwrap();
    log.expect(10..12);
    assert_eq!(log.gaps, 1);
}

#[test]
fn an_oversize_line_keeps_its_metadata_and_its_place() {
    let mut log = Log::new();
    log.write(0..1);
    let body = format!(r#""requestObject":"{}","stageTimestamp""#, "x".repeat(MAX_RECORD + 4 * PIECE));
    append(&log.follower.live, &lines(1..2).replace(r#""stageTimestamp""#, &body));
    log.expect(0..2);
    log.restart();
    log.write(2..3);
    log.expect(2..3);
}

#[test]
fn a_file_that_lost_its_end_in_a_crash_is_not_counted_twice() {
    let mut log = Log::new();
    log.write(0..6);
    log.expect(0..6);
    fs::write(&log.follower.live, lines(0..4) + &lines(6..9)).unwrap();
    log.expect(6..9);
}

#[test]
fn what_else_lies_in_the_folder_holds_nothing_up() {
    let mut log = Log::new();
    let damaged = |path: PathBuf, seconds: u64| {
        fs::write(&path, b"\x1f\x8b is all that is left of this archive").unwrap();
        File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
    };
    log.write(0..3);
    log.expect(0..3);
    fs::create_dir(log.path("audit-2026")).unwrap();
    damaged(log.path("audit.log.9.gz"), 1_700_000_000);
    log.rotate("audit.log.3");
    log.write(3..5);
    log.expect(3..5);
    assert_eq!(log.gaps, 0);

    damaged(log.path("audit.log.1.gz"), 1_798_848_007);
    log.rotate("audit.log.2");
    log.write(8..9);
    log.expect(8..9);
    assert_eq!(log.gaps, 1);
}

#[test]
fn an_archive_that_is_cut_before_our_place_is_left_behind() {
    let mut log = Log::new();
    log.write(0..5000);
    log.expect(0..5000);
    log.restart();
    let archive = zstd::encode_all(lines(0..5000).as_bytes(), 1).unwrap();
    fs::write(log.path("audit.log.1.zst"), &archive[..archive.len() * 2 / 3]).unwrap();
    fs::write(&log.follower.live, lines(5000..5002)).unwrap();
    log.expect(5000..5002);
    assert!(log.gaps > 0);
}
