//! One account that invents something new with every call, to crowd out what is known of it and of others.

use std::net::Ipv4Addr;
use std::rc::Rc;

use nhiguard_engine::time::SECOND;
use nhiguard_engine::{Time, hash};

use crate::log::uuid;
use crate::{Call, Pod};

/// Endless variations of `usual`, 20,000 a second from `start`.
pub fn calls(usual: &Call, start: Time) -> impl Iterator<Item = Call> {
    (0..).map(move |number: u32| {
        let (own, bits) = (&*usual.pod, hash::key(number.into(), &usual.pod.user));
        // With a vowel, so that it is not taken for a generated suffix.
        let word = format!("a{number}");
        let call = Call { time: start + i64::from(number) * SECOND / 20_000, ..usual.clone() };
        let by = |pod| Call { pod: Rc::new(pod), ..call.clone() };
        // Each token is used twice, so that it is around long enough to be blocked.
        let unbound = |token: u32| Pod {
            credential_id: format!("JTI={}", uuid(hash::key(token.into(), "token"))),
            name: String::new(),
            uid: String::new(),
            ..own.clone()
        };
        match number % 8 {
            0 => Call { verb: "get", target: "secrets", name: word.into(), ..call },
            1 => Call {
                verb: "create",
                target: "widgets.example.com",
                namespace: word.as_str().into(),
                name: word.into(),
                ..call
            },
            2 => by(Pod { agent: format!("{word}/1.0"), ..own.clone() }),
            3 => by(Pod { address: Ipv4Addr::from_bits(0xf000_0000 + number).into(), ..own.clone() }),
            4 => by(Pod {
                name: word,
                uid: uuid(bits),
                address: Ipv4Addr::from_bits(0xf000_0000 + number).into(),
                ..own.clone()
            }),
            5 => by(unbound(number)),
            _ => {
                let pod = Rc::new(Pod { agent: "peirates".to_owned(), ..unbound(number & !1) });
                Call {
                    pod,
                    verb: "create",
                    target: "pods/exec",
                    namespace: "kube-system".into(),
                    name: word.into(),
                    ..call
                }
            }
        }
    })
}
