//! Whether an edit of an NHIProfile weakens it.

use nhiguard_engine::Signals;
use nhiguard_engine::spec::{Declared, Override, Response};
use serde::Deserialize;
use serde_json::Value;

/// `old` is null for a profile that is new, or if what it was is not known.
pub(crate) fn compare(new: &Value, old: &Value) -> Signals {
    let overrides = |profile: &Value| Vec::<Override>::deserialize(&profile["spec"]["overrides"]).unwrap_or_default();
    let declared = |profile: &Value| {
        let mut spec = profile["spec"].as_object().cloned().unwrap_or_default();
        spec.remove("overrides");
        Declared::deserialize(spec).unwrap_or_default()
    };
    let (earlier, is, was) = (overrides(old), declared(new), declared(old));
    let lowers = |is: Option<Response>, was: Option<Response>| match (is, was) {
        (is, Some(was)) => is < Some(was),
        (is, None) => is.is_some_and(|is| is < Response::Deny),
    };
    let loosens = lowers(is.response, was.response)
        || (is.guard != was.guard && is.guard != Some(true))
        || (is.rogue != was.rogue && is.rogue != Some(true))
        || (was.expires_at.is_some() && is.expires_at.is_none_or(|end| Some(end) > was.expires_at))
        || (is.thresholds.is_some() && is.thresholds != was.thresholds)
        || is.exceptions.iter().any(|exception| !was.exceptions.contains(exception));
    let mut signals = Signals::empty();
    signals.set(Signals::LOOSENS, loosens);
    signals.set(Signals::LIFTS_BLOCK, overrides(new).iter().any(|entry| entry.lifts() && !earlier.contains(entry)));
    signals
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_an_edit_takes_away_counts() {
        let lift = json!([{"action": "Unblock", "at": "2027-01-02T10:00:00Z"}]);
        let exception = json!([{"reason": "r", "verbs": ["get"]}]);
        for (new, old, expected) in [
            (json!({"response": "Revoke", "owners": ["a"]}), json!({"response": "Deny"}), Signals::empty()),
            (
                json!({"exceptions": exception, "overrides": lift}),
                json!({"exceptions": exception, "overrides": lift}),
                Signals::empty(),
            ),
            (json!({"guard": true}), Value::Null, Signals::empty()),
            (json!({}), json!({"response": "Deny"}), Signals::LOOSENS),
            (json!({}), json!({"guard": true}), Signals::LOOSENS),
            (json!({"exceptions": exception}), json!({}), Signals::LOOSENS),
            (json!({"overrides": lift}), json!({}), Signals::LIFTS_BLOCK),
        ] {
            assert_eq!(compare(&json!({"spec": new}), &json!({"spec": old})), expected, "{new} after {old}");
        }
    }
}
