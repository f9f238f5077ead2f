//! Made-up people, scripts and programs, from which the pace classifier is trained. No recorded traffic is used.

use nhiguard_engine::layers::pace::{CLASSES, FEATURES, LONGEST, SHORTEST, Trace, Traces};
use nhiguard_engine::time::SECOND;
use nhiguard_engine::{Class, Event};
use nhiguard_models::transformer::Transformer;
use nhiguard_models::{Matrix, Seeded};
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, Exp1, StandardNormal};

const RESOURCES: [&str; 14] = [
    "pods",
    "deployments",
    "configmaps",
    "services",
    "events",
    "secrets",
    "nodes",
    "jobs",
    "namespaces",
    "ingresses",
    "statefulsets",
    "replicasets",
    "endpointslices",
    "serviceaccounts",
];
const PLACES: [&str; 9] = ["a", "b", "c", "d", "e", "f", "g", "h", ""];
const STEPS: usize = 6000;

/// A call, and the seconds since the one before.
type Timed = (Event<'static>, f64);

struct Author(Seeded);

impl Author {
    /// Evenly spread on a logarithmic scale.
    fn between(&mut self, low: f64, high: f64) -> f64 {
        self.0.random_range(low.ln()..high.ln()).exp()
    }

    fn around(&mut self, median: f64, spread: f64) -> f64 {
        median * (spread * Distribution::<f64>::sample(&StandardNormal, &mut self.0)).exp()
    }

    fn pick<T: Copy>(&mut self, from: &[T]) -> T {
        from[self.0.random_range(0..from.len())]
    }

    fn call(&mut self, verbs: &[&'static str], places: usize) -> Event<'static> {
        let verb = self.pick(verbs);
        let name = if matches!(verb, "list" | "watch") { "" } else { self.pick(&PLACES[..8]) };
        Event {
            verb,
            name,
            resource: self.pick(&RESOURCES),
            namespace: self.pick(&PLACES[..places]),
            code: 200,
            ..Event::default()
        }
    }

    /// The requests of one kubectl command, milliseconds apart.
    fn command(&mut self, places: usize, cold: f64) -> Vec<Timed> {
        let first = self.call(&["list", "list", "get"], places);
        let mut calls = if self.0.random_bool(cold) {
            vec![Event { uri: "/api", verb: "get", code: 200, ..Event::default() }; self.0.random_range(1..4)]
        } else {
            Vec::new()
        };
        calls.push(Event { code: if self.0.random_bool(0.06) { 404 } else { 200 }, ..first });
        match self.0.random_range(0..8) {
            0 => calls.extend([
                Event { verb: "get", name: "a", ..first },
                Event { verb: "list", resource: "events", name: "", ..first },
            ]),
            1 => calls.push(Event { verb: "patch", name: "a", ..first }),
            2 => calls.push(Event { verb: "get", resource: "pods", subresource: "log", name: "b", ..first }),
            _ => {}
        }
        calls.into_iter().map(|call| (call, self.around(0.015, 1.0))).collect()
    }

    /// Whatever comes to mind, after thinking for a while, with breaks.
    fn person(&mut self) -> Vec<Timed> {
        let (think, spread, places, cold) = (
            self.between(3.0, 60.0),
            self.0.random_range(0.5..1.3),
            self.0.random_range(1..9),
            self.between(0.02, 0.6),
        );
        let (mut calls, mut last) = (Vec::new(), Vec::new());
        while calls.len() < 2 * LONGEST {
            if last.is_empty() || !self.0.random_bool(0.15) {
                last = self.command(places, cold);
            }
            last[0].1 =
                0.7 + self.around(think, spread) * if self.0.random_bool(0.08) { self.between(3.0, 60.0) } else { 1.0 };
            calls.extend(last.clone());
        }
        calls
    }

    /// The same commands in the same order, by the clock.
    fn script(&mut self) -> Vec<Timed> {
        let (places, cold, pause, jitter) =
            (self.0.random_range(1..5), self.between(0.02, 0.6), self.between(1.0, 120.0), self.between(0.005, 0.12));
        let commands: Vec<_> = (0..self.0.random_range(2..7)).map(|_| self.command(places, cold)).collect();
        let between_commands = if self.0.random_bool(0.5) { pause } else { self.between(0.06, 2.0) };
        let mut calls = Vec::new();
        for (index, command) in commands.iter().enumerate().cycle().take(2 * LONGEST) {
            let start = calls.len();
            calls.extend(command.iter().map(|&(call, gap)| (call, self.around(gap, 0.4))));
            calls[start].1 = self.around(if index == 0 { pause } else { between_commands }, jitter);
        }
        calls
    }

    /// A few loops running side by side: timers, arrivals, watches, and work that comes in bursts.
    fn program(&mut self) -> Vec<Timed> {
        let (mut calls, places, tempo) = (Vec::new(), self.pick(&[1, 1, 1, 2, 4, 9]), self.between(0.05, 60.0));
        for _ in 0..self.0.random_range(1..5) {
            let (style, period, roams) = (self.0.random_range(0..6), self.around(tempo, 0.8), self.0.random_bool(0.4));
            let verbs: &[_] = [
                &["get", "list"][..],
                &["update"],
                &["watch"],
                &["get", "create", "update", "update", "delete", "patch"],
            ][[0, 0, 1, 2, 3, 3][style]];
            let mut repertoire: Vec<_> = (0..self.0.random_range(1..6)).map(|_| self.call(verbs, places)).collect();
            if style == 2 {
                repertoire = vec![Event { resource: "leases", ..repertoire[0] }];
            }
            let (mut time, jitter) = (self.0.random_range(0.0..period), self.between(0.005, 0.5));
            for _ in 0..2 * LONGEST {
                time += if matches!(style, 1 | 4) {
                    period * Distribution::<f64>::sample(&Exp1, &mut self.0)
                } else {
                    self.around(period, jitter)
                };
                let (name, namespace) = (self.pick(&PLACES[..8]), self.pick(&PLACES[..places]));
                let round = if style >= 4 || (style == 0 && jitter < 0.05) {
                    repertoire.clone()
                } else {
                    vec![self.pick(&repertoire)]
                };
                for call in round {
                    time += self.around(0.01, 1.0);
                    calls.push((
                        if roams && style != 2 {
                            Event { name: if call.name.is_empty() { "" } else { name }, namespace, ..call }
                        } else {
                            call
                        },
                        time,
                    ));
                }
            }
        }
        if self.0.random_bool(0.25) {
            // Starting up: everything is listed and watched at once.
            for step in 0..self.0.random_range(2..30) {
                let call = self.call(&["list"], places);
                calls.extend([
                    (call, -1.0 + f64::from(step) * 0.004),
                    (Event { verb: "watch", ..call }, -0.998 + f64::from(step) * 0.004),
                ]);
            }
        }
        calls.sort_by(|a, b| a.1.total_cmp(&b.1));
        calls.windows(2).map(|pair| (pair[1].0, pair[1].1 - pair[0].1)).take(2 * LONGEST).collect()
    }

    /// Some consecutive calls of a made-up user, and the number of its class.
    fn example(&mut self) -> (Matrix, usize) {
        let class = self.pick(&[0, 1, 1, 2]);
        let calls = match CLASSES[class] {
            Class::Human => self.person(),
            Class::Nhi => self.program(),
            Class::Rpa => self.script(),
        };
        let (skip, length) = (
            self.pick(&[0, 1]) * self.0.random_range(0..LONGEST),
            self.pick(&[SHORTEST, 2 * SHORTEST, LONGEST, LONGEST]),
        );
        let mut steps = Traces::default();
        calls
            .iter()
            .skip(skip)
            .take(length)
            .for_each(|(call, gap)| steps.push(Trace::of(call, (gap * SECOND as f64) as i64)));
        (steps.features(), class)
    }
}

pub fn train() -> Transformer {
    let mut author = Author(Seeded::seed_from_u64(1));
    let mut model = Transformer::new(FEATURES, CLASSES.len(), &mut author.0);
    model.train(STEPS, || author.example());
    model.weights.iter_mut().for_each(|weights| weights.mapv_inplace(|weight| (weight * 1e4).round() / 1e4));
    model
}

/// The share of fresh examples that `model` gets right.
pub fn accuracy(model: &Transformer) -> f64 {
    let mut author = Author(Seeded::seed_from_u64(2));
    let right = |(sequence, class): (Matrix, usize)| {
        let chances = model.classify(sequence);
        chances.iter().all(|&chance| chance <= chances[class])
    };
    (0..2000).filter(|_| right(author.example())).count() as f64 / 2000.0
}
