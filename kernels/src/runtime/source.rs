//! The source of a program's resident kernel and of its step kernel: its constants, the runtime, the handlers, and the
//! switches that join them.

use std::fmt::{self, Display, Formatter};

use super::cell::{self, words_for};
use super::launch::{self, CONTROL_BYTES, tile_bytes};
use super::limits::*;
use super::program::Program;
use super::timers::TimerEntry;
use super::transactions::{Participant, TransactionEntry};
use crate::grain::{BoardKind, Extent, FARTHEST_CELL, MAX_AXIS_BUCKETS};
use crate::print::Export;

/// The kernel that serves lanes and rings.
pub const SERVE: &str = "warpgrain_serve";
/// The kernel that sets their first positions.
pub const START: &str = "warpgrain_start";
/// The kernel that moves records in and out between launches.
pub const MAINTAIN: &str = "warpgrain_maintain";
/// The kernel that counts the messages that the host has put in the rings between launches.
pub const REFILL: &str = "warpgrain_refill";

/// The kernel that runs steps, in a module of its own.
pub const STEP: &str = "warpgrain_step";

const BEFORE_HANDLERS: &[&str] = &[
    include_str!("cell.cuh"),
    include_str!("block.cuh"),
    include_str!("scan.cuh"),
    include_str!("lock.cuh"),
    include_str!("tile.cuh"),
    include_str!("wait.cuh"),
    include_str!("records.cuh"),
    include_str!("grains.cuh"),
    include_str!("participants.cuh"),
    include_str!("topics.cuh"),
    include_str!("events.cuh"),
    include_str!("timers.cuh"),
    include_str!("envelopes.cuh"),
    include_str!("boards.cuh"),
    include_str!("new_keys.cuh"),
    include_str!("sends.cuh"),
    include_str!("undo.cuh"),
    include_str!("turn.cuh"),
    include_str!("dispatch.cuh"),
];

const AFTER_HANDLERS: &[&str] =
    &[include_str!("state.cuh"), include_str!("visit.cuh"), include_str!("take_turn.cuh")];

const RESIDENT: &[&str] = &[
    include_str!("run.cuh"),
    include_str!("claim.cuh"),
    include_str!("group.cuh"),
    include_str!("warm.cuh"),
    include_str!("pass.cuh"),
    include_str!("transaction.cuh"),
    include_str!("joint_pass.cuh"),
    include_str!("replies.cuh"),
    include_str!("combining.cuh"),
    include_str!("serve.cu"),
    include_str!("maintain.cu"),
    include_str!("refill.cu"),
];

const STEPPING: &[&str] = &[
    include_str!("step/plan.cuh"),
    include_str!("step/sort.cuh"),
    include_str!("step/posts.cuh"),
    include_str!("step/runs.cuh"),
    include_str!("step/turns.cuh"),
    include_str!("step/publish.cuh"),
    include_str!("step/planner.cuh"),
    include_str!("step/step.cu"),
];

/// A program's kernel. It displays as CUDA C.
pub struct KernelSource<'a> {
    /// The program.
    pub program: &'a Program,
    /// The ids of [`Program::topics`].
    pub topic_ids: &'a [u32],
    /// The threads of a block; a power of two.
    pub threads: usize,
}

/// The same program's step kernel. It displays as CUDA C.
pub struct StepSource<'a>(pub KernelSource<'a>);

impl Display for KernelSource<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write(f, RESIDENT)?;
        writeln!(f, "static_assert(sizeof(wg::rt::Refill) == {});", size_of::<launch::Refill>())?;
        writeln!(f, "static_assert(sizeof(wg::rt::Job) == {});", size_of::<launch::Job>())
    }
}

impl Display for StepSource<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.write(f, STEPPING)
    }
}

impl KernelSource<'_> {
    fn write(&self, f: &mut Formatter<'_>, kernels: &[&str]) -> fmt::Result {
        f.write_str(include_str!("hardware.cuh"))?;
        self.constants(f)?;
        f.write_str(include_str!("layout.cuh"))?;
        self.shapes(f)?;
        BEFORE_HANDLERS.iter().try_for_each(|part| f.write_str(part))?;
        f.write_str(&self.program.handlers_source)?;
        self.switches(f)?;
        self.read_only(f)?;
        AFTER_HANDLERS.iter().chain(kernels).try_for_each(|part| f.write_str(part))?;
        assertions(f)
    }

    fn constants(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let program = self.program;
        let to_grains = (0..program.methods.len()).map(|method| {
            program.grain_of(method).key_words
                + words_for(program.methods[method].handler.argument.size)
        });
        let to_topics =
            program.topics.iter().map(|it| words_for(it.key.size) + words_for(it.message.size));
        let to_boards = (0..program.boards.len())
            .map(|it| program.offer_words(it))
            .map(|(place, value)| place + value);
        let key_words = program.grains.iter().map(|entry| entry.key_words);
        let sizes = [
            ("THREADS", self.threads),
            ("TILE_BYTES", tile_bytes(self.threads, program)),
            ("PARTICIPANTS", program.most_participants()),
            ("FIRST_TRANSACTION", program.first_transaction),
            ("CLAIMS", launch::claims_of_a_pass(self.threads, program)),
            ("CELL_WORDS", cell::CELL_WORDS),
            ("MAX_GRAINS", MAX_GRAINS),
            ("MAX_GRAIN_TYPES", MAX_GRAIN_TYPES),
            ("MAX_TABLES", MAX_TABLES),
            ("MAX_LANES", MAX_LANES),
            ("SHARDS", crate::shard::SHARDS),
            ("MAX_CELLS", MAX_CELLS),
            ("MAX_BOARDS", MAX_BOARDS),
            ("BOARD_COUNT", program.boards.len()),
            ("MAX_AXIS_BUCKETS", MAX_AXIS_BUCKETS as usize),
            ("FARTHEST_CELL", FARTHEST_CELL as usize),
            ("MAX_ARGUMENT_WORDS", words_for(MAX_MESSAGE_BYTES)),
            ("STEPPING_BYTES", launch::STEPPING_BYTES),
            ("STEP_BLOCKS", launch::STEP_BLOCKS),
            ("STEP_BYTES", launch::step_block_bytes(self.threads, program)),
            ("LANE_CELLS", LANE_CELLS),
            ("EVENT_CELLS", EVENT_CELLS),
            ("TURNS_PER_CELL", TURNS_PER_CELL),
            ("SMALL_STATE_BYTES", SMALL_STATE_BYTES),
            ("FIRST_POSITION", FIRST_POSITION as usize),
            ("BACKUP_UNITS", program.backup_units()),
            ("GRAIN_TYPES", program.grains.len()),
            ("TOPICS", program.topics.len()),
            ("MIN_KEY_WORDS", key_words.clone().min().unwrap_or(0)),
            ("MAX_KEY_WORDS", key_words.max().unwrap_or(0)),
            ("MAX_SENT_WORDS", to_grains.chain(to_topics).chain(to_boards).max().unwrap_or(0)),
            ("NONE", u32::MAX as usize),
        ];
        writeln!(f, "\nnamespace wg::rt {{")?;
        let shared = cell::SHARED.iter().map(|&(name, value)| (name, value as usize));
        for (name, value) in shared.chain(sizes) {
            writeln!(f, "[[maybe_unused]] constexpr u32 {name} = {value}u;")?;
        }
        writeln!(f, "constexpr u64 HASH_FACTOR = {:#x}ull;", cell::HASH_FACTOR)?;
        let features = [
            ("DELETES", program.deletes),
            ("KEEPS_TIME", program.keeps_time()),
            ("SENDS", program.sends),
            ("COMBINES", program.sends && program.combines()),
            ("MERGES", program.sends && program.methods.iter().any(|it| it.merge.is_some())),
            ("RESTS", program.grains.iter().any(|it| it.active_at.is_some())),
            ("MAKES_KEYS", program.makes_keys),
        ];
        for (name, has) in features {
            writeln!(f, "[[maybe_unused]] constexpr bool {name} = {has};")?;
        }
        writeln!(f, "}}\n")
    }

    /// Each array ends in a spare entry, since C++ has no empty ones.
    fn shapes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "\nnamespace wg::rt {{\n__constant__ const GrainShape GRAINS[] = {{")?;
        for entry in &self.program.grains {
            let active_at = entry.active_at.unwrap_or(u32::MAX as usize);
            writeln!(
                f,
                "    {{{}, {}, {}, {}, {active_at}u}},",
                entry.key_words,
                entry.stride,
                entry.state_at,
                entry.clocks()
            )?;
        }
        writeln!(f, "    {{}}}};\n__constant__ const MethodShape METHODS[] = {{")?;
        for method in &self.program.methods {
            let [argument, reply] =
                [method.handler.argument, method.handler.reply].map(|it| words_for(it.size));
            let (total, combines) =
                (method.total.unwrap_or(cell::NO_BOARD as usize), method.handler.combines());
            writeln!(
                f,
                "    {{{}, {argument}, {reply}, {}, {combines}, {total}, {}}},",
                method.grain, method.takes_event, method.is_lined_up
            )?;
        }
        writeln!(f, "    {{}}}};\n__constant__ const BoardShape BOARDS[] = {{")?;
        for (number, board) in self.program.boards.iter().enumerate() {
            let (place, value) = self.program.offer_words(number);
            let row = self.program.row_bytes(number);
            let (kind, method, extent) = match board.kind {
                BoardKind::Space(extent) => (cell::SPACE, 0, extent),
                BoardKind::Keyed => (cell::KEYED, 0, Extent::default()),
                BoardKind::Total(method) => (cell::TOTAL, method, Extent::default()),
            };
            let scale = if kind == cell::SPACE { extent.scale() } else { 0.0 };
            let cells = [0, 1, 2].map(|axis| extent.cells(axis).to_string()).join(", ");
            let (radius, size) =
                (extent.radius, extent.size.map(|side| format!("{side:e}f")).join(", "));
            writeln!(
                f,
                "    {{{kind}, {method}, {place}, {value}, {row}, {{{cells}}}, {radius:e}f, {{{size}}}, {scale:e}}},"
            )?;
        }
        writeln!(f, "    {{}}}};\n__constant__ const TransactionShape TRANSACTIONS[] = {{")?;
        for entry in &self.program.transactions {
            let shape = |it: &Participant| {
                let bytes = self.program.grains[it.grain].grain.key.size;
                format!("{{{}, {}, {}, {bytes}, {}}}", it.grain, it.key_at, it.tuple_at, it.writes)
            };
            let shapes = Vec::from_iter(entry.participants.iter().map(shape));
            writeln!(
                f,
                "    {{{}, {}, {{{}}}}},",
                shapes.len(),
                entry.argument_at,
                shapes.join(", ")
            )?;
        }
        writeln!(f, "    {{}}}};\n__constant__ const u32 TOPIC_IDS[] = {{")?;
        for id in self.topic_ids {
            writeln!(f, "    {id:#x}u,")?;
        }
        writeln!(f, "    0}};\n}}\n")
    }

    /// A function that visits each large constant and each shared table.
    fn read_only(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Program { constants, tables, .. } = self.program;
        let any = constants.len() + tables.len() > 0;
        writeln!(f, "namespace wg::rt {{\nconstexpr bool HAS_READ_ONLY = {any};")?;
        writeln!(f, "template <class Visit>\n__device__ __forceinline__ void")?;
        writeln!(f, "over_read_only(const Launch& launch, Visit& visit) {{")?;
        for name in constants {
            writeln!(f, "  visit(&::warpgrain::{name}, sizeof(::warpgrain::{name}));")?;
        }
        for (slot, (_, row)) in tables.iter().enumerate() {
            let table = format!("launch.tables[{slot}]");
            writeln!(f, "  visit({table}.rows, {table}.length * {});", row.size)?;
        }
        writeln!(f, "}}\n}}\n")
    }

    fn switches(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let program = self.program;
        writeln!(f, "\nnamespace wg::rt {{")?;
        for (number, method) in program.methods[..program.first_transaction].iter().enumerate() {
            let (cuda, handler) = (&method.cuda, &method.handler);
            let notes = cuda.notes.map_or("NONE".to_owned(), |words| words.to_string());
            writeln!(
                f,
                "using Method{number} = MethodOf<::{}, {}, {}, {}, {notes}, {}, {}>;",
                cuda.function,
                handler.argument.size,
                handler.reply.size,
                !handler.read_only,
                method.takes_event,
                method.total.unwrap_or(cell::NO_BOARD as usize)
            )?;
        }
        let merges = program.methods.iter().enumerate().filter_map(|(number, method)| {
            let Export { function, result, .. } = method.merge.as_ref()?;
            let value = if method.handler.combines() {
                method.handler.argument
            } else {
                method.handler.reply
            };
            Some(format!("MergeOf<{number}, ::{function}, ::{result}, {}>", value.size))
        });
        writeln!(f, "using Merges = List<{}>;", Vec::from_iter(merges).join(", "))?;
        let mut with_turns = Vec::new();
        for (number, entry) in program.grains.iter().enumerate() {
            let (first, count) = (entry.first_method, (entry.grain.handlers)().len());
            let Some(state) = self.state_of(number) else { continue };
            with_turns.push(number);
            let methods: String = (first..first + count).map(|n| format!(", Method{n}")).collect();
            let timers = entry.timers.iter().map(|TimerEntry { method, at, clock }| {
                format!("TimerOf<Method{method}, {method}, {at}, {}>", *clock as u32)
            });
            writeln!(
                f,
                "using Grain{number} = GrainOf<{number}, {}, {}, {}, {}, {first}, {}, {}, Timers<{}>, ::{state}{methods}>;  // {}",
                entry.key_words,
                entry.stride,
                entry.state_at,
                entry.grain.state.size,
                entry.deletes,
                entry.restarts_in_place,
                Vec::from_iter(timers).join(", "),
                entry.grain.name.escape_debug(),
            )?;
        }
        let grains: Vec<_> = with_turns.iter().map(|n| format!("Grain{n}")).collect();
        writeln!(f, "using Grains = List<{}>;", grains.join(", "))?;
        let transactions = (program.first_transaction..).zip(&program.transactions);
        let transactions =
            Vec::from_iter(transactions.map(|(method, it)| self.transaction(method, it)));
        writeln!(f, "using Transactions = List<{}>;\n}}\n", transactions.join(",\n    "))
    }

    /// The C++ type of a grain type's state, unless nothing takes a turn of it.
    fn state_of(&self, grain: usize) -> Option<&str> {
        self.program.methods.iter().enumerate().find_map(|(number, method)| {
            let place = self.program.types_of(number).iter().position(|&it| it == grain)?;
            Some(
                place
                    .checked_sub(1)
                    .map_or(&*method.cuda.state, |it| &method.cuda.other_states[it]),
            )
        })
    }

    fn transaction(&self, method: usize, entry: &TransactionEntry) -> String {
        let (mut participants, mut backup_at) = (String::new(), 0);
        for (place, it) in entry.participants.iter().enumerate() {
            let Participant { grain, writes, key_at, tuple_at, .. } = *it;
            let bytes = self.program.grains[grain].grain.key.size;
            participants += &format!(
                ", ParticipantOf<{place}, Grain{grain}, {writes}, {key_at}, {tuple_at}, {bytes}, {backup_at}>"
            );
            backup_at += self.program.backup_units_of(grain);
        }
        let (cuda, handler) =
            (&self.program.methods[method].cuda, &self.program.methods[method].handler);
        let rest = 4 * (entry.argument_at - entry.participants[0].key_words);
        format!(
            "TransactionOf<::{}, {method}, {}, {}, ::{}, {}, ::{}, {}, {}{participants}>",
            cuda.function,
            entry.transaction.keys.size,
            entry.argument_at,
            cuda.argument,
            handler.argument.size - rest,
            cuda.reply,
            handler.reply.size,
            entry.may_refuse,
        )
    }
}

fn assertions(f: &mut Formatter<'_>) -> fmt::Result {
    writeln!(f, "\nnamespace wg::rt {{\nstatic_assert(sizeof(Control) <= {CONTROL_BYTES});")?;
    for (name, size) in launch::SIZES {
        writeln!(f, "static_assert(sizeof({name}) == {size});")?;
    }
    for (name, field, offset) in launch::OFFSETS {
        writeln!(f, "static_assert(WG_OFFSET({name}, {field}) == {offset});")?;
    }
    writeln!(f, "}}")
}
