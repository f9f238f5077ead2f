//! What `Trust` answers about one subject, over gRPC and as JSON alike.

use std::borrow::Cow;

use nhiguard_engine::rules::Rules;
use nhiguard_engine::scope::Request;
use nhiguard_engine::spec::Response;
use nhiguard_engine::{Credential, Decision, Kind, Time, names};
use nhiguard_proto::{self as proto, Action, Subject, Verdict};

use crate::answer::review::{Admission, Attributes, Review};
use crate::answer::ruling::Ruling;
use crate::index::{Answer, Contents, Index, Presented};

/// Spells the account as a username, or says why nothing can be answered.
pub(crate) fn normalise(mut subject: Subject) -> Result<Subject, &'static str> {
    let spelled = subject.credential.as_ref().and_then(Spelled::of);
    if subject.account.is_empty() && spelled.is_none_or(|it| it.id.is_empty() && it.pod_uid.is_empty()) {
        return Err("a subject needs an account, a credential id or a pod UID");
    }
    if subject.request.as_ref().is_some_and(|request| request.verb.is_empty() || request.resource.is_empty()) {
        return Err("a request needs a verb and a resource");
    }
    if let Some((namespace, name)) = names::parse_account(&subject.account).filter(|_| !subject.account.contains(':')) {
        subject.account = names::username(namespace, name);
    }
    Ok(subject)
}

/// A credential as a review spells it.
struct Spelled<'a> {
    id: Cow<'a, str>,
    pod_uid: &'a str,
    /// An id that came with no prefix, and so may be a pod's UID.
    bare: &'a str,
}

impl<'a> Spelled<'a> {
    /// None if the whole account is meant.
    fn of(proto::Credential { id, pod_uid }: &'a proto::Credential) -> Option<Self> {
        let given = Self { id: "".into(), pod_uid: pod_uid.strip_prefix("pod:").unwrap_or(pod_uid), bare: "" };
        Some(match Credential::parse(id) {
            Credential::Account => return None,
            Credential::Pod(pod_uid) => Self { pod_uid, ..given },
            // A review tells a legacy token only by its having no id.
            Credential::Secret(_) | Credential::Id("") => given,
            Credential::Id(id) if id.contains('=') => Self { id: id.into(), ..given },
            Credential::Id(bare) => Self { id: format!("JTI={bare}").into(), bare, ..given },
        })
    }

    fn presented(&self, contents: &Contents) -> Presented<'_> {
        let as_pod = Presented { id: "", pod_uid: self.bare, impersonated: false };
        let is_pod = self.pod_uid.is_empty() && !self.bare.is_empty() && contents.suspecting(as_pod).is_some();
        if is_pod { as_pod } else { Presented { id: &self.id, pod_uid: self.pod_uid, impersonated: false } }
    }
}

/// A subject as a webhook would meet it.
struct Question<'a> {
    user: &'a str,
    presented: Presented<'a>,
    request: Option<&'a proto::Request>,
}

impl Review for Question<'_> {
    fn user(&self) -> (&str, Presented<'_>) {
        (self.user, self.presented)
    }

    fn judge<T>(&self, _: &Rules, now: Time, judge: impl Fn(Request<'_>) -> Option<T>) -> Option<T> {
        let proto::Request { verb, group, resource, subresource, namespace, name } = self.request?.clone();
        let attributes = Attributes { verb, group, resource, subresource, namespace, name, path: String::new() };
        attributes.judge(self.user, self.presented, now, judge)
    }
}

impl Index {
    pub fn verdict(&self, contents: &Contents, mut subject: Subject) -> Verdict {
        let spelled = subject.credential.as_ref().and_then(Spelled::of);
        let presented = spelled.as_ref().map(|spelled| spelled.presented(contents));
        if let Some(user) = presented.filter(|_| subject.account.is_empty()).and_then(|it| contents.suspecting(it)) {
            subject.account = user.to_string();
        }
        let question = Question {
            user: &subject.account,
            presented: presented.unwrap_or(Presented { id: "", pod_uid: "", impersonated: false }),
            request: subject.request.as_deref(),
        };
        let resource = question.request.map_or("", |request| &request.resource);
        let verdict = self.conclude(contents, &question, resource, contents.answer(question.user, presented));
        Verdict { subject: Some(subject), ..verdict }
    }

    /// The verdict on the caller and the request of an admission review, with its body.
    pub fn verdict_on(&self, contents: &Contents, review: &Admission<'_>) -> Verdict {
        let (user, presented) = review.user();
        let verdict = self.conclude(contents, review, review.resource(), contents.answer(user, Some(presented)));
        Verdict { subject: Some(Subject { account: user.to_owned(), ..Subject::default() }), ..verdict }
    }

    fn conclude(&self, contents: &Contents, review: &impl Review, resource: &str, answer: Option<Answer>) -> Verdict {
        // Neither webhook is called for Leases.
        let ruling = answer.filter(|_| resource != "leases").map(|answer| self.rule_by(contents, review, answer));
        let (refusal, step) = match ruling {
            Some(Ruling::Refuse { message, step }) => (message, step.unwrap_or_default()),
            _ => Default::default(),
        };
        let Answer { decision, trust, action, kind, learning } =
            answer.unwrap_or(Answer { trust: 0.5, ..Answer::default() });
        Verdict {
            subject: None,
            decision: match decision {
                Decision::Allow => proto::Decision::Allow,
                Decision::Alert => proto::Decision::Alert,
                Decision::Block => proto::Decision::Block,
            } as i32,
            trust,
            action: match action {
                None => Action::None,
                Some(Response::Annotate) => Action::Annotate,
                Some(Response::Confine) => Action::Confine,
                Some(Response::Deny) => Action::Deny,
                Some(Response::Revoke) => Action::Revoke,
            } as i32,
            reason: kind.map(Kind::code).unwrap_or_default(),
            message: kind.map(|kind| kind.title().to_owned()).unwrap_or_default(),
            known: answer.is_some(),
            learning,
            refused: !refusal.is_empty(),
            refusal,
            step,
        }
    }
}
