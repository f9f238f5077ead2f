//! What a store holds, and under which names.

use redb::TableDefinition;

pub(super) const FILE_NAME: &str = "nhiguard.redb";

pub(super) const META: TableDefinition<&str, &[u8]> = TableDefinition::new("meta");
pub(super) const SURROUNDINGS: &str = "surroundings";
pub(super) const REPEATS: &str = "repeats";
pub(super) const IDENTITIES: TableDefinition<&str, &[u8]> = TableDefinition::new("identities");
pub(super) const MODELS: TableDefinition<&str, &[u8]> = TableDefinition::new("models");
pub(super) const ACTIVITIES: TableDefinition<&str, &[u8]> = TableDefinition::new("activities");
/// A store lacks it until a release that keeps incidents has written to it.
pub(super) const INCIDENTS: TableDefinition<&str, &[u8]> = TableDefinition::new("incidents");
/// Responses and feedback as JSON, by time and account.
pub(super) const HISTORY: TableDefinition<(i64, &str), &[u8]> = TableDefinition::new("history");
/// JSON, by time and id.
pub(super) const FINDINGS: TableDefinition<(i64, &str), &[u8]> = TableDefinition::new("findings");

/// The engine holds all that it needs, so the store's own cache can be small.
pub(super) const CACHE: usize = 4 << 20;
