//! The run-time compilers of NVIDIA and AMD, whose functions differ only in their prefix.

use std::ffi::{CStr, CString, c_char, c_int, c_void};

use crate::{CompileRequest, Compiled, Error, ErrorKind, Library, Result};

const SUCCESS: c_int = 0;
const OUT_OF_MEMORY: c_int = 1;

type Handle = *mut c_void;
type Text = *const c_char;

/// A run-time compiler with NVRTC's interface, such as NVRTC itself or hiprtc.
#[derive(Debug)]
pub struct Rtc {
    prefix: &'static str,
    error_string: unsafe extern "C" fn(c_int) -> Text,
    create: unsafe extern "C" fn(*mut Handle, Text, Text, c_int, *const Text, *const Text) -> c_int,
    destroy: unsafe extern "C" fn(*mut Handle) -> c_int,
    add_name: unsafe extern "C" fn(Handle, Text) -> c_int,
    compile: unsafe extern "C" fn(Handle, c_int, *const Text) -> c_int,
    lowered_name: unsafe extern "C" fn(Handle, Text, *mut Text) -> c_int,
    log: Output,
    code: Vec<Output>,
}

/// The pair of functions that read one result of a compilation.
#[derive(Debug)]
struct Output {
    size: unsafe extern "C" fn(Handle, *mut usize) -> c_int,
    bytes: unsafe extern "C" fn(Handle, *mut c_char) -> c_int,
}

impl Rtc {
    /// Finds the functions of `library` whose names start with `prefix`.
    ///
    /// `outputs` names the forms of code that it makes, best first. With the prefix `nvrtc`, the
    /// output `PTX` is read by `nvrtcGetPTXSize` and `nvrtcGetPTX`.
    ///
    /// # Safety
    ///
    /// The functions have the signatures and meanings of their namesakes in `nvrtc.h`.
    pub unsafe fn load(library: &Library, prefix: &'static str, outputs: &[&str]) -> Result<Self> {
        // SAFETY: the caller vouches for every signature, and a library is never unloaded.
        unsafe {
            let output = |name: &str| -> Result<Output> {
                Ok(Output {
                    size: library.required(&format!("{prefix}Get{name}Size"))?,
                    bytes: library.required(&format!("{prefix}Get{name}"))?,
                })
            };
            Ok(Self {
                prefix,
                error_string: library.required(&format!("{prefix}GetErrorString"))?,
                create: library.required(&format!("{prefix}CreateProgram"))?,
                destroy: library.required(&format!("{prefix}DestroyProgram"))?,
                add_name: library.required(&format!("{prefix}AddNameExpression"))?,
                compile: library.required(&format!("{prefix}CompileProgram"))?,
                lowered_name: library.required(&format!("{prefix}GetLoweredName"))?,
                log: output("ProgramLog")?,
                code: outputs.iter().map(|name| output(name)).collect::<Result<_>>()?,
            })
        }
    }

    /// Compiles `request` as the file `name`, with `options` in place of the request's own. The
    /// code is the first output that is not empty.
    ///
    /// # Errors
    ///
    /// [`Compile`](ErrorKind::Compile), with the log as its message and the compiler's own code.
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) when any text holds a NUL.
    pub fn compile(
        &self,
        name: &CStr,
        request: &CompileRequest,
        options: &[String],
    ) -> Result<Compiled> {
        let (options, expressions) = (Texts::new(options)?, Texts::new(&request.instantiations)?);
        let program = Program::new(self, name, request)?;
        for &expression in &expressions.pointers {
            // SAFETY: the program is live, and the string ends with a NUL.
            self.check(unsafe { (self.add_name)(program.handle, expression) })?;
        }
        // SAFETY: the program is live, and the count is the array's.
        let status =
            unsafe { (self.compile)(program.handle, options.count(), options.pointers.as_ptr()) };
        let log = program.read(&self.log)?;
        let log = String::from_utf8_lossy(&log).trim_end_matches('\0').to_owned();
        if status != SUCCESS {
            return Err(self.failure(status, &log));
        }
        let mut outputs = self.code.iter().map(|output| program.read(output));
        let code = outputs.find(|code| !code.as_ref().is_ok_and(Vec::is_empty)).transpose()?;
        let mut compiled = Compiled::new(code.unwrap_or_default());
        compiled.log = log;
        for &expression in &expressions.pointers {
            let mut symbol = std::ptr::null();
            // SAFETY: the program is live, and owns the string that it answers with.
            unsafe {
                self.check((self.lowered_name)(program.handle, expression, &mut symbol))?;
                compiled.instantiated.push(text(symbol));
            }
        }
        Ok(compiled)
    }

    /// Turns the status that any function of the library gave into a result.
    pub fn check(&self, status: c_int) -> Result<()> {
        if status == SUCCESS { Ok(()) } else { Err(self.failure(status, "")) }
    }

    fn failure(&self, status: c_int, log: &str) -> Error {
        let kind =
            if status == OUT_OF_MEMORY { ErrorKind::OutOfMemory } else { ErrorKind::Compile };
        let error = match log.trim() {
            "" => Error::new(kind, format!("{} failed with an empty log", self.prefix)),
            _ => Error::new(kind, log),
        };
        // SAFETY: it takes any status, and answers with a static string.
        error.with_vendor_code(status.into(), unsafe { text((self.error_string)(status)) })
    }
}

struct Program<'a> {
    rtc: &'a Rtc,
    handle: Handle,
}

impl<'a> Program<'a> {
    fn new(rtc: &'a Rtc, name: &CStr, request: &CompileRequest) -> Result<Self> {
        let source = Texts::new([&request.text])?;
        // hiprtc refuses an empty header.
        let texts = Texts::new(request.headers.iter().map(|header| format!("{}\n", header.text)))?;
        let names = Texts::new(request.headers.iter().map(|header| &header.name))?;
        let mut handle = std::ptr::null_mut();
        // SAFETY: the strings end with NULs, both arrays have the count, and the compiler copies
        // them.
        rtc.check(unsafe {
            let (source, count) = (source.pointers[0], names.count());
            let (texts, names) = (texts.pointers.as_ptr(), names.pointers.as_ptr());
            (rtc.create)(&mut handle, source, name.as_ptr(), count, texts, names)
        })?;
        Ok(Self { rtc, handle })
    }

    fn read(&self, output: &Output) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the program is live.
        self.rtc.check(unsafe { (output.size)(self.handle, &mut size) })?;
        let mut bytes = vec![0; size];
        if size > 0 {
            // SAFETY: the buffer has the size that the compiler asked for.
            self.rtc.check(unsafe { (output.bytes)(self.handle, bytes.as_mut_ptr().cast()) })?;
        }
        Ok(bytes)
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: the program is live, and is not used again.
        unsafe { (self.rtc.destroy)(&mut self.handle) };
    }
}

/// An array of C strings.
struct Texts {
    pointers: Vec<Text>,
    _owners: Vec<CString>,
}

impl Texts {
    fn new(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let owners: Result<Vec<_>, _> =
            texts.into_iter().map(|text| CString::new(text.as_ref())).collect();
        let owners =
            owners.map_err(|_| Error::new(ErrorKind::InvalidArgument, "a request holds a NUL"))?;
        Ok(Self { pointers: owners.iter().map(|text| text.as_ptr()).collect(), _owners: owners })
    }

    fn count(&self) -> c_int {
        self.pointers.len() as c_int
    }
}

/// # Safety
///
/// `string` is null or ends with a NUL.
unsafe fn text(string: Text) -> String {
    // SAFETY: the caller's rule.
    let string = (!string.is_null()).then(|| unsafe { CStr::from_ptr(string) });
    string.unwrap_or_default().to_string_lossy().into_owned()
}
