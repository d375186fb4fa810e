//! Builds printed source as a C++ program under UBSan, and runs it.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Output};

use tempfile::TempDir;

const SHIMS: [(&str, &str); 4] = [
    ("cuda.h", include_str!("cuda.h")),
    ("driver.h", include_str!("driver.h")),
    ("metal_stdlib", include_str!("metal_stdlib")),
    ("turn.h", include_str!("turn.h")),
];

pub struct Program {
    folder: TempDir,
}

impl Program {
    pub fn build(source: &str) -> Self {
        let options = [
            "-std=c++17",
            "-ffp-contract=off",
            "-fsanitize=undefined,float-cast-overflow",
            "-fno-sanitize-recover=all",
            // A variable that is read before it is set must not be right by luck.
            "-ftrivial-auto-var-init=pattern",
            "-Werror=return-type",
            "-Werror=unsequenced",
            "-oprogram",
        ];
        match clang(source, &options) {
            (folder, Ok(_)) => Self { folder },
            (folder, Err(log)) => panic!("in {}:\n{log}", folder.keep().display()),
        }
    }

    /// Runs the program to its end, or for at most a minute.
    pub fn run(&self, input: &[u8]) -> Output {
        let path = self.folder.path().join("input");
        fs::write(&path, input).unwrap();
        let mut command = Command::new("timeout");
        command.arg("60").arg(self.folder.path().join("program")).stdin(File::open(path).unwrap());
        command.output().expect("`timeout` runs")
    }
}

/// Has clang read MSL as C++ for OpenCL, which has the same address spaces and here no `double`.
///
/// Where Metal wants an address space on every pointer and reference, OpenCL infers `__generic`,
/// so that word must not be in the program as clang prints it back.
pub fn check_address_spaces(msl: &str) -> Result<(), String> {
    let options = [
        "-xclcpp",
        "-cl-std=clc++2021",
        "-cl-no-stdinc",
        "--target=spir64",
        "-Xclang",
        "-cl-ext=-cl_khr_fp64,-__opencl_c_fp64",
        "-fsyntax-only",
        "-Xclang",
        "-ast-print",
    ];
    // `kernel` is a keyword there, and its rules for entry points are not Metal's.
    let printed = clang(&msl.replace("[[kernel]]", ""), &options).1?;
    let inferred = |line: &&str| line.contains("__generic") && line.contains(['*', '&']);
    match printed.lines().find(inferred) {
        Some(line) => Err(format!("a pointer or reference has no address space: {line}")),
        None => Ok(()),
    }
}

/// Gives clang's standard output, or the start of its errors.
fn clang(source: &str, options: &[&str]) -> (TempDir, Result<String, String>) {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in SHIMS.into_iter().chain([("main.cpp", source)]) {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let mut command = Command::new("clang++");
    command.current_dir(&folder).args(options).args(["-I.", "-Wno-everything", "-ferror-limit=12"]);
    let output = command.arg(Path::new("main.cpp")).output().expect("clang++ is installed");
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    (
        folder,
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) },
    )
}
