//! Seeded turns of a grain as the CPU device takes them, and the judge of other targets' outcomes.

use std::collections::BTreeMap;

use fastrand::Rng;
use warpgrain_kernels::grain::{Fault, TypeInfo};
use warpgrain_tests::sized;

use super::draw::{Draw, Mood};
use super::grains::Grain;
use super::value::Value;
use super::world::{OneTable, ROWS, Recorder, Sent};

/// A grain takes this many turns, and then the next key starts afresh: a NaN would stay for good.
const TURNS_OF_A_KEY: usize = 20;

pub struct Step {
    pub key: u64,
    pub method: usize,
    pub state: Vec<u8>,
    pub argument: Vec<u8>,
    pub outcome: Result<Done, Fault>,
}

/// A turn that succeeded.
#[derive(Clone)]
pub struct Done {
    pub state: Vec<u8>,
    pub reply: Vec<u8>,
    pub sent: Vec<Sent>,
}

/// The corners of each method, then about 300 drawn turns for each, in the order of their keys.
pub fn trace(grain: &Grain) -> Vec<Step> {
    let mut rng =
        Rng::with_seed(grain.ty.name.bytes().fold(0, |seed, byte| seed << 3 ^ byte as u64));
    let types: Vec<_> = grain.handlers.iter().map(|handler| (handler.argument.layout)()).collect();
    let mut calls = Vec::new();
    if grain.group != "random" {
        for (method, ty) in types.iter().enumerate() {
            calls.extend(Draw::corners(ty, &mut rng).into_iter().map(|corner| (method, corner)));
        }
        rng.shuffle(&mut calls);
    }
    let each = if grain.group == "random" { 120 } else { sized(300, 3_000) };
    for _ in 0..each * types.len() {
        let moods = [Mood::Tame, Mood::Edge, Mood::Tame, Mood::Wild, Mood::Mixed];
        let mood = moods[calls.len() / TURNS_OF_A_KEY % moods.len()];
        let method = rng.usize(..types.len());
        calls.push((method, Draw::value(&types[method], &mut rng, mood)));
    }

    let mut state = vec![0; grain.ty.state.size];
    let take = |(index, (method, argument)): (usize, (usize, Vec<u8>))| {
        if index % TURNS_OF_A_KEY == 0 {
            (grain.ty.store_default)(&mut state);
        }
        let (key, before) = ((index / TURNS_OF_A_KEY) as u64, state.clone());
        let handler = &grain.handlers[method];
        let (mut reply, mut world) = (vec![0; handler.reply.size], Recorder::new(key));
        let ran = (handler.run)(&mut state, &argument, &mut reply, &mut world, &OneTable(&ROWS));
        assert!(ran.is_ok() || state == before, "{} failed and changed its state", handler.name);
        let outcome = ran.map(|()| Done { state: state.clone(), reply, sent: world.sent });
        Step { key, method, state: before, argument, outcome }
    };
    calls.into_iter().enumerate().map(take).collect()
}

/// Gathers disagreements, the first of each method, so that one run shows them all.
#[derive(Default)]
pub struct Judge {
    found: BTreeMap<(&'static str, &'static str), String>,
    judged: usize,
}

impl Judge {
    /// Holds what a target made of `step` against what the CPU device did.
    pub fn compare(&mut self, grain: &Grain, step: &Step, theirs: &Result<Done, Fault>) {
        let handler = &grain.handlers[step.method];
        let same = |ty: TypeInfo, a: &[u8], b: &[u8]| {
            a == b || read(ty, a).agrees(&read(ty, b), grain.accuracy)
        };
        let same_send = |(a, b): (&Sent, &Sent)| {
            (&a.to, &a.key) == (&b.to, &b.key) && same(a.message_type, &a.message, &b.message)
        };
        let agrees = match (&step.outcome, theirs) {
            (Ok(ours), Ok(theirs)) => {
                same(grain.ty.state, &ours.state, &theirs.state)
                    && same(handler.reply, &ours.reply, &theirs.reply)
                    && ours.sent.len() == theirs.sent.len()
                    && ours.sent.iter().zip(&theirs.sent).all(same_send)
            }
            (ours, theirs) => ours.as_ref().err() == theirs.as_ref().err(),
        };
        self.rule(grain, step, agrees, || show(grain, step, theirs));
    }

    pub fn rule(&mut self, grain: &Grain, step: &Step, agrees: bool, theirs: impl Fn() -> String) {
        self.judged += 1;
        if !agrees {
            let handler = &grain.handlers[step.method];
            self.found.entry((grain.ty.name, handler.name)).or_insert_with(|| {
                format!(
                    "  on {:?}\n  with {:?}\n  the CPU device: {}\n  this target:    {}",
                    read(grain.ty.state, &step.state),
                    read(handler.argument, &step.argument),
                    show(grain, step, &step.outcome),
                    theirs(),
                )
            });
        }
    }

    #[track_caller]
    pub fn conclude(self) {
        assert!(self.judged > 0, "nothing was compared");
        let show = |((grain, method), text)| format!("{grain}::{method}\n{text}\n");
        let report: String = self.found.into_iter().map(show).collect();
        assert!(report.is_empty(), "of {} turns, some disagree:\n{report}", self.judged);
    }
}

fn read(ty: TypeInfo, bytes: &[u8]) -> Value {
    Value::read(&(ty.layout)(), bytes)
}

fn show(grain: &Grain, step: &Step, outcome: &Result<Done, Fault>) -> String {
    match outcome {
        Ok(Done { state, reply, sent }) => {
            let reply = read(grain.handlers[step.method].reply, reply);
            let sent: Vec<_> =
                sent.iter().map(|sent| (&sent.to, &sent.key, &sent.message)).collect();
            format!("{reply:?}, then {:?}, sent {sent:?}", read(grain.ty.state, state))
        }
        Err(fault) => fault.to_string(),
    }
}
