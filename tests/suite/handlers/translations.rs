//! What the service prints, run on batches of bytes: by clang on the CPU, and on a GPU.

use fastrand::Rng;
use warpgrain::service::{HandlerInfo, Language, MessageHandler, TranslationService};
use warpgrain::{Bridge, ComputeBuffer, ComputeKernel, CudaSource, Device, LaunchSize};
use warpgrain::{DeviceData, FixedString, FixedVec, handler};
use warpgrain_samples::translate::{ScaleHandler, VectorAddHandler};

use super::service::vector_add;
use crate::cpp::{Program, check_address_spaces};

/// Has every kind of byte that is not valid in all its values, and padding.
#[derive(DeviceData, Clone, Copy)]
struct EchoRequest {
    flag: bool,
    parts: FixedVec<(bool, Option<u16>), 3>,
    outcomes: [Result<u32, i8>; 2],
    name: FixedString<7>,
}

struct EchoHandler;

#[handler]
impl EchoHandler {
    fn process_message(request: &EchoRequest) -> (u8, EchoRequest) {
        let flags = request.parts.iter().filter(|part| part.0 == request.flag).count();
        (request.name.len() as u8 * 50 + flags as u8, *request)
    }
}

struct TotalHandler;

#[handler]
impl TotalHandler {
    /// Fails on an empty output, or a sum that overflows, before it writes.
    fn process_message(input: &[u8], output: &mut [u8]) -> bool {
        output[output.len() - 1] = input.iter().map(|byte| byte / 32).sum();
        input.len() % 2 == 0
    }
}

const HANDLERS: [(HandlerInfo, &str, &str); 4] = [
    (VectorAddHandler::INFO, "VectorAddRequest", "vector_add"),
    (ScaleHandler::INFO, "ScaleRequest", "scale"),
    (EchoHandler::INFO, "EchoRequest", "echo"),
    (TotalHandler::INFO, "TotalRequest", "total"),
];
const COUNT: usize = 300;
const UNTOUCHED: u8 = 0xEE;

fn source(language: Language) -> String {
    let service = TranslationService::with_handlers(language, HANDLERS.map(|handler| handler.0));
    service.translate_handlers(HANDLERS.map(|handler| handler.1)).unwrap().unwrap()
}

/// Messages for one handler, and what Rust makes of them.
struct Batch {
    handler: usize,
    sizes: (usize, usize),
    inputs: Vec<u8>,
    outputs: Vec<u8>,
    results: Vec<u8>,
}

fn batches() -> Vec<Batch> {
    let echo = (EchoRequest::SIZE, <(u8, EchoRequest)>::SIZE);
    let sizes: [&[(usize, usize)]; 4] = [
        &[(42, 38), (45, 41), (41, 38), (42, 37)],
        &[(16, 16), (17, 19), (15, 16)],
        &[echo, (echo.0 + 1, echo.1 + 3), (echo.0, echo.1 - 1)],
        &[(8, 3), (7, 1), (4, 0), (80, 2), (1024, 1)],
    ];
    let mut rng = Rng::with_seed(9);
    let mut batch = |handler: usize, (input_size, output_size)| {
        let (mut inputs, mut outputs, mut results) = (Vec::new(), Vec::new(), Vec::new());
        for index in 0..COUNT {
            let mut input = match handler {
                0 => vector_add(index as u8, rng.f32(), -1e3 * rng.f32()).0,
                1 => [(); 4].map(|()| (f32::from(rng.i8(-1..=1)) * 0.7).to_le_bytes()).concat(),
                _ => Vec::new(),
            };
            // Small tags, and the bytes at which UTF-8's rules change.
            let bytes = b"\0\0\0\x01\x02aa\x80\x8f\x90\x9f\xa0\xbf\xc1\xc2\xe0\xed\xf0\xf4\xf5";
            input.resize_with(input_size, || bytes[rng.usize(..bytes.len())]);
            let mut output = vec![UNTOUCHED; output_size];
            let done = HANDLERS[handler].0.process_message(&input, &mut output);
            results.push(done.unwrap_or(false).into());
            inputs.extend(input);
            outputs.extend(output);
        }
        Batch { handler, sizes: (input_size, output_size), inputs, outputs, results }
    };
    let all =
        (0..).zip(sizes).flat_map(|(handler, sizes)| sizes.iter().map(move |&s| (handler, s)));
    let all: Vec<_> = all.map(|(handler, sizes)| batch(handler, sizes)).collect();
    for handler in 0..HANDLERS.len() {
        let results =
            || all.iter().filter(|batch| batch.handler == handler).flat_map(|b| &b.results);
        assert!(results().any(|&done| done == 0) && results().any(|&done| done == 1));
    }
    all
}

impl Batch {
    #[track_caller]
    fn check(&self, outputs: &[u8], results: &[u8]) {
        let (name, (input_size, size)) = (HANDLERS[self.handler].1, self.sizes);
        assert_eq!((outputs.len(), results.len()), (self.outputs.len(), COUNT), "{name}");
        for i in 0..COUNT {
            assert_eq!(
                (results[i], &outputs[i * size..][..size]),
                (self.results[i], &self.outputs[i * size..][..size]),
                "{name} on {:x?}",
                &self.inputs[i * input_size..][..input_size]
            );
        }
    }
}

mod clang {
    use super::*;

    fn run(head: &str, language: Language) {
        let entries = HANDLERS.map(|handler| format!("process_{}_batch", handler.2)).join(", ");
        let main = format!("#define ENTRIES {entries}\n{}", include_str!("batch.cpp"));
        let program = Program::build(&[head, &source(language), &main].concat());
        for batch in batches() {
            let header = [batch.handler, batch.sizes.0, batch.sizes.1, COUNT];
            let header = header.map(|number| (number as i32).to_le_bytes()).concat();
            let output = program.run(&[&header[..], &batch.inputs].concat());
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            let (outputs, results) = output.stdout.split_at(batch.outputs.len());
            batch.check(outputs, results);
        }
    }

    #[test]
    #[ignore = "needs clang"]
    fn the_cuda_agrees_with_rust() {
        run("#include \"cuda.h\"\n", Language::Cuda);
    }

    #[test]
    #[ignore = "needs clang"]
    fn the_msl_agrees_with_rust_and_has_its_address_spaces_right() {
        run("#define METAL\n", Language::Msl);
        check_address_spaces(&source(Language::Msl)).unwrap_or_else(|log| panic!("{log}"));
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_the_cuda() {
    CudaSource::new(source(Language::Cuda)).compile(90).unwrap_or_else(|error| panic!("{error}"));
}

mod the_batch_entry_agrees_with_rust {
    use super::*;

    #[test]
    #[ignore = "needs a GPU, or the emulator: see tests/run"]
    fn cuda() {
        warpgrain_tests::within(warpgrain_tests::DEADLINE_SECONDS, || async {
            let (bridge, source) = (Bridge::new(Device::Cuda).unwrap(), source(Language::Cuda));
            for batch in batches() {
                let entry = format!("process_{}_batch", HANDLERS[batch.handler].2);
                // SAFETY: each buffer holds `COUNT` messages of the size that goes with it.
                let kernel = unsafe { ComputeKernel::from_cuda(&bridge, source.as_str(), &entry) };
                let mut kernel = kernel.await.unwrap();
                let upload = async |bytes: &[u8]| ComputeBuffer::from_slice(&bridge, bytes).await;
                let inputs = upload(&batch.inputs).await.unwrap();
                let outputs = upload(&vec![UNTOUCHED; batch.outputs.len()]).await.unwrap();
                let results = upload(&[UNTOUCHED; COUNT]).await.unwrap();
                let (input_size, output_size) = (batch.sizes.0 as i32, batch.sizes.1 as i32);
                kernel.set_argument(0, &inputs).unwrap().set_argument(1, input_size).unwrap();
                kernel.set_argument(2, &outputs).unwrap().set_argument(3, output_size).unwrap();
                kernel.set_argument(4, &results).unwrap().set_argument(5, COUNT as u32).unwrap();
                kernel.launch_with(LaunchSize::threads(COUNT)).await.unwrap();
                batch.check(&outputs.read().await.unwrap(), &results.read().await.unwrap());
            }
        });
    }
}
