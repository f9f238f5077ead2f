use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nhiguard_audit::Pseudonyms;
use nhiguard_engine::spec::Declared;
use nhiguard_engine::time::{HOUR, MINUTE};
use nhiguard_engine::{Event, Time};
use nhiguard_investigate::Happening;
use nhiguard_runtime::chain;
use nhiguard_runtime::report::Source;
use nhiguard_sim::fleet::Fleet;
use nhiguard_sim::scenarios::Scenario;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use redb::{ReadableDatabase, ReadableTable};
use serde_json::{Value, json};

use super::format::Format;
use super::tables::{FILE_NAME, IDENTITIES, MODELS};
use super::*;
use crate::codec::decode;
use crate::state::Shared;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

fn new_state() -> Shared {
    Shared::new(Arc::default(), Pseudonyms::default(), std::sync::mpsc::channel().0)
}

/// A store with some of everything that can be stored.
fn fill(folder: &Path) -> Result<Store> {
    let (store, shared, mut changes) = (Store::open(folder)?, new_state(), Changes::default());
    let fleet = Fleet { accounts: 10, length: 3 * HOUR, pace: MINUTE, ..Fleet::default() };
    let logs = [fleet.generate(1), Scenario::Coordinated.generate(1), Scenario::Rogue.generate(1)];
    let theft = logs[2].calls.last().map(|call| call.stolen(call.time + HOUR)).ok_or("no calls")?;
    let mut events: Vec<_> = logs.iter().flat_map(|log| &log.calls).chain(&theft).map(|call| call.event()).collect();
    events.sort_by_key(|event| event.time);
    let last = *events.last().ok_or("no events")?;
    events.push(Event { fingerprint: 7, pod_uid: "", credential_id: "", legacy_secret: "old", ..last });
    shared.change(|state| {
        for event in events.iter().filter(|event| !state.repeats.is_repeat(event)) {
            let scored = state.engine.observe(event);
            state.recorder.note(&state.engine, event, scored);
        }
    });
    let mut state = shared.lock();
    let user = state.unstored.last().ok_or("no finding")?.identities[0].clone();
    let mark = serde_json::from_value(json!({"action": "MarkConfirmed", "at": last.time}))?;
    state.happenings.push(Happening::of_override(&user, &mark));
    state.engine.declare(&user, &Declared::default(), &[mark], last.time);
    state.fitted = state.engine.take_fits();
    state.sources.insert("node-1".to_owned(), Source { position: b"here".into(), ..Source::default() });
    state.may_repeat = true;
    drop(state);
    changes.save(&store, &shared)?;
    Ok(store)
}

/// What an operator finds in a store, in terms that later releases will still have.
fn contents(store: &Store) -> Result<Value> {
    let shared = new_state();
    let state = &mut *shared.lock();
    store.load(state)?;
    let (clock, (findings, history)) = (state.engine.clock(), store.history()?);
    let account = |user: &str| {
        let view = state.engine.view(user, clock);
        let blocks = view.suspects.iter().filter(|suspect| suspect.action.is_some());
        let blocks: Vec<_> = blocks.map(|suspect| (&suspect.credential, &suspect.finding)).collect();
        let uses = state.recorder.get(user).map(|activity| activity.uses.len());
        (user.to_owned(), json!({"events": view.events, "blocks": blocks, "uses": uses}))
    };
    Ok(json!({
        "clock": clock,
        "accounts": state.engine.users().map(account).collect::<Value>(),
        "findings": findings.iter().map(|finding| &finding.id).collect::<Vec<_>>(),
        "history": history.len(),
        "pending": state.outbox.pending(),
        "position": state.sources.get("node-1").map(|source| &source.position),
        "repeat": state.repeats.is_repeat(&Event { fingerprint: 7, ..Event::default() }),
    }))
}

fn restore_from(copy: &Path, folder: &Path) -> Result {
    Ok(restore(zstd::Decoder::new(fs::File::open(copy)?)?, folder)?)
}

fn fixture(version: u32, extension: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("fixtures/v{version}.{extension}"))
}

fn open_fixture(version: u32, folder: &Path) -> Result<Store> {
    fs::write(folder.join(FILE_NAME), zstd::decode_all(fs::File::open(fixture(version, "backup"))?)?)?;
    Ok(Store::open(folder)?)
}

#[test]
fn a_store_of_every_format_version_opens_whole() -> Result {
    let current = Format::CURRENT.version();
    if !fixture(current, "backup").exists() {
        let folder = tempfile::tempdir()?;
        let store = fill(folder.path())?;
        store.back_up(fs::File::create(fixture(current, "backup"))?)?;
        fs::write(fixture(current, "json"), format!("{}\n", contents(&store)?))?;
        return Err("made the fixture of a new format version: commit it".into());
    }
    for version in 1..=current {
        let folder = tempfile::tempdir()?;
        let store = open_fixture(version, folder.path())?;
        assert_eq!(contents(&store)?, serde_json::from_slice::<Value>(&fs::read(fixture(version, "json"))?)?);
    }
    Ok(())
}

#[test]
fn what_version_1_knew_is_known_and_its_blocks_are_not_raised() -> Result {
    let (folder, shared) = (tempfile::tempdir()?, new_state());
    let state = &mut *shared.lock();
    let everything = json!({"maxResponse": "Revoke", "defaults": [{"match": {}, "spec": {"response": "Revoke"}}]});
    state.engine = nhiguard_engine::Engine::new(Arc::new(serde_json::from_value(everything)?));
    open_fixture(1, folder.path())?.load(state)?;
    let (engine, user) = (&mut state.engine, "system:serviceaccount:billing:reminder");
    let known = Event {
        time: engine.clock() + MINUTE,
        user,
        agent: "reminder/v1.0.0",
        verb: "get",
        resource: "secrets",
        namespace: "billing",
        name: "database",
        code: 200,
        ..Event::default()
    };
    let scored = engine.observe(&known);
    assert!(!scored.new && !scored.suspect, "{scored:?}");
    let scored = engine.observe(&Event { verb: "list", namespace: "", name: "", ..known });
    assert!(scored.new && scored.evidence > 0.0, "{scored:?}");

    let blocked = engine.view("system:serviceaccount:billing:invoicer", engine.clock());
    let actions: Vec<_> = blocked.suspects.iter().filter_map(|suspect| suspect.action).collect();
    assert_eq!(actions, [nhiguard_engine::spec::Response::Annotate]);
    Ok(())
}

#[test]
fn a_later_release_reads_todays_records_with_a_field_and_a_kind_more() -> Result {
    #[derive(serde::Deserialize, PartialEq, Debug)]
    #[serde(rename_all = "snake_case")]
    enum LaterKind {
        Invented,
        SecondCaller,
        TokenAwayFromPod,
    }
    #[derive(serde::Deserialize)]
    struct LaterSuspicion {
        #[serde(default)]
        invented: Option<u32>,
        finding: String,
        kind: LaterKind,
    }
    #[derive(serde::Deserialize)]
    struct LaterToken {
        suspicion: Option<LaterSuspicion>,
    }
    #[derive(serde::Deserialize)]
    struct LaterIdentity {
        #[serde(default)]
        invented: Vec<String>,
        tokens: BTreeMap<u64, LaterToken>,
    }
    let folder = tempfile::tempdir()?;
    let later: LaterIdentity = open_fixture(Format::CURRENT.version(), folder.path())?.with(|database| {
        let identities = database.begin_read()?.open_table(IDENTITIES)?;
        let stored = identities.get("system:serviceaccount:billing:invoicer")?;
        Ok(decode(stored.ok_or_else(|| StoreError::Damaged("no identity".to_owned()))?.value())?)
    })?;
    let mut suspicions = later.tokens.values().filter_map(|token| token.suspicion.as_ref());
    assert!(
        suspicions.any(|it| it.kind == LaterKind::TokenAwayFromPod && it.invented.is_none() && !it.finding.is_empty())
    );
    assert!(later.invented.is_empty());
    Ok(())
}

const NEXT: Format = Format(&[v1::migrate, |transaction| Ok(transaction.delete_table(MODELS).map(drop)?)]);

#[test]
fn the_copy_kept_before_a_migration_makes_a_rollback_work() -> Result {
    let folder = tempfile::tempdir()?;
    let (folder, before) = (folder.path(), contents(&fill(folder.path())?)?);
    let failing = Format(&[v1::migrate, |transaction| {
        transaction.delete_table(MODELS)?;
        Err(StoreError::Damaged("halfway".to_owned()))
    }]);
    assert!(Store::open_as(folder, failing).is_err());
    assert_eq!(contents(&Store::open(folder)?)?, before);

    let migrated = Store::open_as(folder, NEXT)?;
    // As a crash leaves it, and as a clean stop does.
    let crashed = fs::read(folder.join(FILE_NAME))?;
    drop(migrated);
    for bytes in [crashed, fs::read(folder.join(FILE_NAME))?] {
        assert!(refusal(folder, &bytes)?.is_some_and(|why| why.contains("format version 3")));
    }
    restore_from(&folder.join("nhiguard.v2.backup"), folder)?;
    assert_eq!(contents(&Store::open(folder)?)?, before);
    Ok(())
}

/// Why a store of these bytes is refused, if it is. They must then be left as they are.
fn refusal(folder: &Path, bytes: &[u8]) -> Result<Option<String>> {
    fs::write(folder.join(FILE_NAME), bytes)?;
    let Err(error) = Store::open(folder) else { return Ok(None) };
    assert!(fs::read(folder.join(FILE_NAME))? == bytes);
    Ok(Some(chain(&error)))
}

#[test]
fn damage_is_refused_unless_it_missed_the_contents() -> Result {
    let (folder, mut rng) = (tempfile::tempdir()?, StdRng::seed_from_u64(7));
    let (folder, before) = (folder.path(), contents(&fill(folder.path())?)?);
    let whole = fs::read(folder.join(FILE_NAME))?;
    for bytes in [&whole[..whole.len() / 3], &whole[..100], &[], &[7; 9000]] {
        assert!(refusal(folder, bytes)?.is_some_and(|why| why.contains("it is damaged")));
    }
    let (used, mut refused) = ((0..whole.len()).filter(|&at| whole[at] != 0).collect::<Vec<_>>(), 0);
    for _ in 0..30 {
        let mut bytes = whole.clone();
        bytes[used[rng.random_range(0..used.len())]] ^= 1 << rng.random_range(0..8);
        match refusal(folder, &bytes)? {
            Some(why) => refused += usize::from(why.contains("it is damaged")),
            None => assert_eq!(contents(&Store::open(folder)?)?, before),
        }
    }
    assert!(refused > 5, "{refused}");
    Ok(())
}

#[test]
fn a_record_that_cannot_be_decoded_is_damage() -> Result {
    let folder = tempfile::tempdir()?;
    fill(folder.path())?.with(|database| {
        let transaction = database.begin_write()?;
        transaction.open_table(IDENTITIES)?.insert("someone", &[1, 2, 3][..])?;
        Ok(transaction.commit()?)
    })?;
    let bytes = fs::read(folder.path().join(FILE_NAME))?;
    assert!(refusal(folder.path(), &bytes)?.is_some_and(|why| why.contains("it is damaged")));
    Ok(())
}

#[test]
fn what_is_not_a_whole_backup_is_not_restored() -> Result {
    let (folder, copy) = (tempfile::tempdir()?, fs::read(fixture(1, "backup"))?);
    let refused = [
        restore(zstd::Decoder::new(&copy[..copy.len() - 9])?, folder.path()),
        restore(&b""[..], folder.path()),
        restore(&br#"{"accounts": {}}"#[..], folder.path()),
    ];
    for outcome in refused {
        assert!(matches!(outcome, Err(StoreError::NotABackup(_))), "{outcome:?}");
    }
    assert_eq!(folder.path().read_dir()?.count(), 0);
    Ok(())
}

#[test]
fn what_happened_before_a_restore_is_history() -> Result {
    let (folder, shared, before) = (tempfile::tempdir()?, new_state(), nhiguard_runtime::now());
    restore_from(&fixture(1, "backup"), folder.path())?;
    Store::open(folder.path())?.load(&mut shared.lock())?;
    let installed: Time = shared.lock().installed;
    assert!(installed >= before);
    Ok(())
}
