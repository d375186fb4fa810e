//! NVRTC's C interface.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};

type Handle = *mut c_void;
type Text = *const c_char;
type List = unsafe extern "C" fn(*mut c_int) -> c_int;
type GetSize = unsafe extern "C" fn(Handle, *mut usize) -> c_int;
type GetBytes = unsafe extern "C" fn(Handle, *mut u8) -> c_int;

/// The functions of one NVRTC, which stays loaded until the process ends.
pub(super) struct Library {
    pub version: (u32, u32),
    /// Those that it compiles for, as 90 for `sm_90`.
    pub architectures: Vec<u32>,
    /// The file that the system's loader chose, where the system tells.
    pub file: Option<PathBuf>,
    create: unsafe extern "C" fn(*mut Handle, Text, Text, c_int, *const Text, *const Text) -> c_int,
    destroy: unsafe extern "C" fn(*mut Handle) -> c_int,
    add_name: unsafe extern "C" fn(Handle, Text) -> c_int,
    lowered_name: unsafe extern "C" fn(Handle, Text, *mut Text) -> c_int,
    compile: unsafe extern "C" fn(Handle, c_int, *const Text) -> c_int,
    log: (GetSize, GetBytes),
    cubin: (GetSize, GetBytes),
}

/// What one compilation is given.
pub(super) struct Input<'a> {
    pub file: &'a str,
    pub text: &'a str,
    pub headers: &'a [(String, String)],
    pub options: &'a [String],
    pub names: &'a [String],
}

impl Library {
    pub(super) fn load(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: these are NVIDIA's libraries, which have no conditions for being loaded, and the
        // types are those in nvrtc.h. The functions stay valid, since nothing is unloaded.
        // The list of architectures has room for as many as NVRTC counted.
        unsafe {
            let library = Box::leak(Box::new(libloading::Library::new(path.as_os_str())?));
            let version: unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int =
                *library.get("nvrtcVersion")?;
            let (mut major, mut minor) = (0, 0);
            version(&mut major, &mut minor);
            let file = if path.is_file() { Some(path.into()) } else { file_of(version as _) };
            for builtins in file.iter().flat_map(|file| super::search::builtins_beside(file)) {
                std::mem::forget(libloading::Library::new(builtins.as_os_str()));
            }

            let count_architectures: List = *library.get("nvrtcGetNumSupportedArchs")?;
            let list_architectures: List = *library.get("nvrtcGetSupportedArchs")?;
            let mut count = 0;
            count_architectures(&mut count);
            let mut architectures = vec![0; count.unsigned_abs() as usize];
            list_architectures(architectures.as_mut_ptr());
            Ok(Self {
                version: (major.unsigned_abs(), minor.unsigned_abs()),
                architectures: architectures.into_iter().map(c_int::unsigned_abs).collect(),
                file,
                create: *library.get("nvrtcCreateProgram")?,
                destroy: *library.get("nvrtcDestroyProgram")?,
                add_name: *library.get("nvrtcAddNameExpression")?,
                lowered_name: *library.get("nvrtcGetLoweredName")?,
                compile: *library.get("nvrtcCompileProgram")?,
                log: (*library.get("nvrtcGetProgramLogSize")?, *library.get("nvrtcGetProgramLog")?),
                cubin: (*library.get("nvrtcGetCUBINSize")?, *library.get("nvrtcGetCUBIN")?),
            })
        }
    }

    /// Compiles, or gives the log.
    pub(super) fn compile(&self, input: &Input<'_>) -> Result<Cubin, String> {
        let main = Texts::new([input.text, input.file])?;
        let header_names = Texts::new(input.headers.iter().map(|header| header.0.as_str()))?;
        let headers = Texts::new(input.headers.iter().map(|header| header.1.as_str()))?;
        let options = Texts::new(input.options.iter().map(String::as_str))?;
        let names = Texts::new(input.names.iter().map(String::as_str))?;

        let mut program = Program { library: self, handle: std::ptr::null_mut() };
        // SAFETY: every text ends in a zero and outlives the calls, and each count is that of its
        // list. A lowered name is copied while the program lives.
        unsafe {
            succeeded((self.create)(
                &mut program.handle,
                main.pointers[0],
                main.pointers[1],
                headers.count(),
                headers.pointers.as_ptr(),
                header_names.pointers.as_ptr(),
            ))?;
            for &name in &names.pointers {
                succeeded((self.add_name)(program.handle, name))?;
            }
            let status = (self.compile)(program.handle, options.count(), options.pointers.as_ptr());
            let log = program.read(self.log)?;
            let log = String::from_utf8_lossy(&log).trim_end_matches('\0').to_owned();
            if !log.trim().is_empty() {
                if status != 0 {
                    return Err(log);
                }
                tracing::debug!(file = input.file, "NVRTC warns:\n{log}");
            }
            succeeded(status)?;

            let mut symbols = Vec::new();
            for &name in &names.pointers {
                let mut symbol = std::ptr::null();
                succeeded((self.lowered_name)(program.handle, name, &mut symbol))?;
                symbols.push(CStr::from_ptr(symbol).to_string_lossy().into_owned());
            }
            match program.read(self.cubin)? {
                image if image.is_empty() => Err("these options give no cubin".to_owned()),
                image => Ok(Cubin { image, symbols }),
            }
        }
    }
}

/// The file of the loaded library that has this function.
#[cfg(target_os = "linux")]
fn file_of(function: *const c_void) -> Option<PathBuf> {
    use std::os::unix::ffi::OsStrExt;

    // SAFETY: zeros are a valid `Dl_info`, and `dladdr` only looks the address up. The name that it
    // gives ends in a zero, and lasts while the library is loaded.
    let name = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(function, &mut found) != 0 && !found.dli_fname.is_null())
            .then(|| CStr::from_ptr(found.dli_fname))?
    };
    Some(std::ffi::OsStr::from_bytes(name.to_bytes()).into())
}

#[cfg(not(target_os = "linux"))]
fn file_of(_: *const c_void) -> Option<PathBuf> {
    None
}

struct Program<'a> {
    library: &'a Library,
    handle: Handle,
}

impl Program<'_> {
    fn read(&self, (get_size, get_bytes): (GetSize, GetBytes)) -> Result<Vec<u8>, String> {
        let mut size = 0;
        // SAFETY: the program is live, and NVRTC writes one integer.
        succeeded(unsafe { get_size(self.handle, &mut size) })?;
        let mut bytes = vec![0; size];
        if size > 0 {
            // SAFETY: there is room for as many bytes as NVRTC said.
            succeeded(unsafe { get_bytes(self.handle, bytes.as_mut_ptr()) })?;
        }
        Ok(bytes)
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: this is the last use.
            unsafe { (self.library.destroy)(&mut self.handle) };
        }
    }
}

/// A list of C strings.
struct Texts {
    _owned: Vec<CString>,
    pointers: Vec<Text>,
}

impl Texts {
    fn new<'a>(texts: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let owned = texts.into_iter().map(CString::new).collect::<Result<Vec<_>, _>>();
        let owned = owned.map_err(|_| "a source, name or option holds a NUL character")?;
        Ok(Self { pointers: owned.iter().map(|text| text.as_ptr()).collect(), _owned: owned })
    }

    fn count(&self) -> c_int {
        c_int::try_from(self.pointers.len()).unwrap_or(c_int::MAX)
    }
}

fn succeeded(status: c_int) -> Result<(), String> {
    if status == 0 { Ok(()) } else { Err(format!("NVRTC failed with status {status}")) }
}

/// Compiled code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Cubin {
    pub image: Vec<u8>,
    /// The mangled name for each name that was asked for.
    pub symbols: Vec<String>,
}
