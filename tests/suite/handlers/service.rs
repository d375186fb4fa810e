//! The translation service: names, discovery, logs, and the `VectorAdd` handler.

use std::io::Write;
use std::sync::{Arc, Mutex};

use warpgrain::resident::{Runtime, Subscriber};
use warpgrain::service::{Language, MessageHandler, TranslationError, TranslationService};
use warpgrain::{Bridge, Device, DeviceData, FixedVec, Topic, device, handler};
use warpgrain_samples::translate::{self, ScaleHandler, To, VectorAddHandler};
use warpgrain_tests::on_both_devices;

#[derive(DeviceData, Clone, Copy)]
struct Interval {
    low: i32,
    high: i32,
}

#[device]
fn width_of(interval: Interval) -> i32 {
    interval.high - interval.low
}

struct WidthHandler;

#[handler]
impl WidthHandler {
    fn process_message(request: Interval) -> i32 {
        width_of(request)
    }
}

struct HTTPMiddleHandler;

#[handler]
impl HTTPMiddleHandler {
    fn process_message(request: &Interval) -> i32 {
        request.low + width_of(*request) / 2
    }
}

struct PreciseHandler;

#[handler]
impl PreciseHandler {
    fn process_message(request: f32) -> f32 {
        (request as f64).sqrt() as f32
    }
}

/// Handlers that clash with others.
mod elsewhere {
    pub struct PreciseHandler;

    #[warpgrain::handler]
    impl PreciseHandler {
        fn process_message(request: u8) -> u8 {
            request
        }
    }

    pub struct HttpMiddleHandler;

    #[warpgrain::handler]
    impl HttpMiddleHandler {
        fn process_message(request: u8) -> u8 {
            request
        }
    }
}

#[test]
fn a_message_type_names_its_handler() {
    let service = TranslationService::new(Language::Msl);
    let found = |name| service.find_handler(name).unwrap().map(|handler| handler.name());
    for name in ["VectorAddRequest", "VectorAddResponse", "VectorAddMessage", "a::VectorAddRequest"]
    {
        assert_eq!(found(name), Some("VectorAddHandler"), "{name}");
    }
    for name in ["", "Request", "vectorAddRequest", "VectorAddRequestMessage", "VectorRequest"] {
        assert_eq!(found(name), None, "{name}");
        assert_eq!(service.translate_handler(name), Ok(None));
    }

    let source = service.translate_handler("VectorAddRequest").unwrap().unwrap();
    let source = source.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(source.contains(
        "bool process_vector_add_message(device uchar* input_buffer, int input_size, \
         device uchar* output_buffer, int output_size)"
    ));
    assert!(source.contains("#include <metal_stdlib>") && source.contains("[[kernel]]"));
}

#[test]
fn handlers_come_from_every_crate_or_from_a_given_set() {
    let has = |service: TranslationService| {
        ["WidthRequest", "VectorAddRequest"]
            .map(|name| service.find_handler(name).unwrap().is_some())
    };
    let cuda = Language::Cuda;
    assert_eq!(has(TranslationService::new(cuda)), [true, true]);
    assert_eq!(has(TranslationService::with_crates(cuda, &["warpgrain-samples"])), [false, true]);
    assert_eq!(has(TranslationService::with_crates(cuda, &["warpgrain"])), [false, false]);
    let twice = [WidthHandler::INFO, WidthHandler::INFO];
    assert_eq!(has(TranslationService::with_handlers(cuda, twice)), [true, false]);
}

#[test]
fn one_source_has_shared_types_and_helpers_once() {
    for language in [Language::Cuda, Language::Msl] {
        let service = TranslationService::new(language);
        let names = ["WidthRequest", "NothingRequest", "HTTPMiddleRequest", "WidthResponse"];
        let source = service.translate_handlers(names).unwrap().unwrap();
        let once = ["bool process_width_message(", "bool process_http_middle_message("];
        for text in once.into_iter().chain(["struct Interval", "u32 width_of("]) {
            assert_eq!(source.matches(text).count(), 1, "{text} in\n{source}");
        }
        assert_eq!(service.translate_handlers(["NothingRequest"]), Ok(None));
    }
}

#[test]
fn clashing_handlers_are_refused_with_both_names() {
    let service = TranslationService::new(Language::Cuda);
    for names in [&["PreciseRequest"][..], &["HTTPMiddleRequest", "HttpMiddleRequest"]] {
        let error = service.translate_handlers(names).unwrap_err();
        assert!(matches!(error, TranslationError::Ambiguous { .. }));
        assert!(error.to_string().contains("service::elsewhere::"), "{error}");
    }
}

#[test]
fn a_double_is_an_error_for_metal_alone() {
    let translate = |language| {
        TranslationService::with_handlers(language, [PreciseHandler::INFO])
            .translate_handler("PreciseRequest")
    };
    assert!(translate(Language::Cuda).unwrap().is_some());
    let error = translate(Language::Msl).unwrap_err().to_string();
    assert!(["PreciseHandler", "f64", "f32"].iter().all(|word| error.contains(word)), "{error}");
}

#[test]
fn the_service_logs_what_it_finds_and_skips() {
    #[derive(Clone, Default)]
    struct Log(Arc<Mutex<Vec<u8>>>);
    impl Write for Log {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.lock().unwrap().write(bytes)
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    // With one subscriber alone, `tracing` lets the other tests' threads switch events off for all.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG);
    tracing::subscriber::with_default(
        subscriber.with_writer(move || writer.clone()).finish(),
        || {
            let service = TranslationService::with_crates(Language::Msl, &["warpgrain_samples"]);
            service.translate_handlers(["ScaleRequest", "NothingRequest"]).unwrap();
        },
    );
    let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    for (what, name) in [
        ("found", "VectorAddHandler"),
        ("skipped", "WidthHandler"),
        ("skipped", "NothingRequest"),
        ("translated", "ScaleHandler"),
    ] {
        assert!(log.lines().any(|line| line.contains(what) && line.contains(name)), "{log}");
    }
}

#[test]
fn the_sample_prints_the_source_or_lists_the_known_types() {
    let run = |to, names: &[&str]| {
        let args = translate::Args { to, message_types: names.iter().map(|&n| n.into()).collect() };
        let mut out = Vec::new();
        translate::run(args, &mut out).map(|()| String::from_utf8(out).unwrap())
    };
    let names = ["VectorAddRequest", "ScaleRequest"];
    for (to, language) in [(To::Cuda, Language::Cuda), (To::Msl, Language::Msl)] {
        let handlers = [VectorAddHandler::INFO, ScaleHandler::INFO];
        let expected =
            TranslationService::with_handlers(language, handlers).translate_handlers(names);
        assert_eq!(run(to, &names).ok(), expected.unwrap());
    }
    let error = run(To::Msl, &["ScaleRequest", "Nonsense"]).unwrap_err().to_string();
    assert!(["Nonsense", names[0], names[1]].iter().all(|name| error.contains(name)), "{error}");
}

/// A `VectorAdd` request and its response, field by field.
pub fn vector_add(id: u8, a: f32, b: f32) -> (Vec<u8>, Vec<u8>) {
    let copied: Vec<u8> = [200, 1].into_iter().chain(100..116).collect();
    let ids: Vec<u8> = (0..16).map(|i| id.wrapping_add(i)).collect();
    let flipped: Vec<u8> = ids.iter().map(|byte| 255 - byte).collect();
    (
        [&ids[..], &copied, &a.to_le_bytes(), &b.to_le_bytes()].concat(),
        [&flipped[..], &copied, &(a + b).to_le_bytes()].concat(),
    )
}

#[test]
fn vector_add_writes_its_response_or_nothing() {
    let (request, response) = vector_add(7, 1.5, -4.0);
    let mut output = [0xEE; 40];
    assert!(!VectorAddHandler::process_message(&request[..41], &mut output));
    assert!(!VectorAddHandler::process_message(&request, &mut output[..37]));
    assert_eq!(output, [0xEE; 40]);
    assert!(VectorAddHandler::process_message(&request, &mut output));
    assert_eq!(output[..], [&response[..], &[0xEE; 2]].concat());
}

on_both_devices! {
    async fn a_raw_handler_subscribes_to_a_topic_and_runs_resident(device: Device) {
        const SUMS: Topic<FixedVec<u8, 42>, u64, Option<[u8; 38]>> = Topic::new("vector.add");
        let builder = Runtime::builder().grain_with_capacity::<VectorAddHandler>(64);
        let runtime = builder.start(&Bridge::new(device).unwrap()).await.unwrap();
        let subscriber = Subscriber::keyed(VectorAddHandler::PROCESS);
        let _subscription = runtime.subscribe(&SUMS, subscriber).await.unwrap();

        let (mut messages, mut expected) = (Vec::new(), Vec::new());
        for id in 0..=255 {
            let (request, response) = vector_add(id, id as f32 / 3.0, 0.1);
            let length = if id % 5 == 0 { id as usize % 42 } else { 42 };
            messages.push((id as u64 % 16, request[..length].try_into().unwrap()));
            expected.push((length == 42).then(|| response.try_into().unwrap()));
        }
        let answers = runtime.sender().ask_many(&SUMS, &messages).await;
        assert_eq!(answers.into_replies().into_result().unwrap(), expected);
    }
}
