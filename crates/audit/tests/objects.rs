//! Files of objects, as people have them.

use std::io::Write;

use nhiguard_audit::objects::Objects;
use nhiguard_engine::facts::Fact;

fn read(bytes: &[u8]) -> anyhow::Result<Objects> {
    let (mut file, mut objects) = (tempfile::NamedTempFile::new()?, Objects::default());
    file.write_all(bytes)?;
    objects.read(file.path())?;
    Ok(objects)
}

#[test]
fn values_that_are_empty_or_unquoted_spoil_nothing() {
    let yaml = "
items:
- kind: ServiceAccount
  metadata: {namespace: pay, name: api, labels: {tier: 1, canary: }, annotations: {note: , nhiguard.io/owners: ops}}
- kind: Role
  metadata: {namespace: pay, name: reader, labels: }
  type:
  rules:
  - verbs: [get]
    resources: [pods]
    apiGroups:
    -
kind: List
---
";
    let objects = read(yaml.as_bytes()).unwrap();
    let Fact::Account { account, .. } = &objects.facts[0] else { panic!("{:?}", objects.facts) };
    assert_eq!((&*account.labels["tier"], &*account.labels["canary"]), ("1", ""));
    assert_eq!(account.annotations["nhiguard.io/owners"], "ops");
    assert_eq!(objects.roles[0].rules.as_ref().unwrap()[0].api_groups, Some(vec![String::new()]));
}

#[test]
fn an_object_that_makes_no_sense_is_named() {
    let error = read(b"kind: Role\nmetadata: {namespace: pay, name: reader}\nrules: all").unwrap_err().to_string();
    assert!(error.ends_with(r#"Role pay/reader: invalid type: string "all", expected a sequence"#), "{error}");
}

#[test]
fn anchors_and_merged_keys_are_followed() {
    let yaml = "items:\n- &first {kind: ServiceAccount, metadata: {name: a}}\n- {<<: *first, metadata: {name: b}}";
    let users = read(yaml.as_bytes()).unwrap().facts.into_iter().filter_map(|fact| match fact {
        Fact::Account { user, .. } => Some(user),
        _ => None,
    });
    assert_eq!(users.collect::<Vec<_>>(), ["system:serviceaccount:default:a", "system:serviceaccount:default:b"]);
}

#[test]
fn a_small_file_that_expands_without_end_is_refused() {
    let frame = zstd::encode_all(&vec![b' '; 16 << 20][..], 1).unwrap();
    let error = read(&frame.repeat(200)).unwrap_err().to_string();
    assert!(error.contains("it expands to over 64 MiB"), "{error}");
}

#[test]
fn nesting_without_end_is_refused() {
    assert!(read("- ".repeat(100_000).as_bytes()).unwrap_err().to_string().to_lowercase().contains("depth"));
}
