//! What an AMD code object says about its kernels and variables.

use std::ops::Range;

use anyhow::{Context, Result};

use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, SymbolKind};
use rmpv::Value;

const NT_AMDGPU_METADATA: u32 = 32;
/// `s_endpgm` on gfx9 and on gfx11.
const END_PROGRAM: [u32; 2] = [0xbf81_0000, 0xbfb0_0000];

pub(crate) struct CodeObject {
    pub(crate) kernels: Vec<KernelLayout>,
    pub(crate) variables: Vec<Variable>,
}

pub(crate) struct KernelLayout {
    pub(crate) symbol: String,
    /// Where its descriptor is, from the start of the loaded object.
    pub(crate) descriptor: u64,
    /// Where each argument is in the packed buffer, without the hidden ones.
    pub(crate) arguments: Vec<Range<usize>>,
    /// Which of the arguments are pointers.
    pub(crate) pointers: Vec<usize>,
    pub(crate) static_shared_memory: u32,
    /// Whether its code is only the instruction that ends it, so that it needs no twin.
    pub(crate) is_empty: bool,
}

pub(crate) struct Variable {
    pub(crate) symbol: String,
    /// Where it is, from the start of the loaded object.
    pub(crate) offset: u64,
    pub(crate) bytes: usize,
}

impl CodeObject {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let file = ElfFile64::<Endianness>::parse(bytes)?;
        let metadata = metadata(&file)?;
        let kernels = metadata["amdhsa.kernels"].as_array().into_iter().flatten();
        let kernels =
            kernels.map(|kernel| layout(&file, kernel).context("a kernel's metadata is damaged"));
        let variable = |symbol: object::read::elf::ElfSymbol64<'_, '_>| {
            let name = symbol.name().ok().filter(|name| !name.ends_with(".kd"))?;
            let (offset, bytes) = (symbol.address(), symbol.size() as usize);
            (symbol.kind() == SymbolKind::Data).then(|| Variable {
                symbol: name.into(),
                offset,
                bytes,
            })
        };
        let variables = file.dynamic_symbols().filter_map(variable).collect();
        Ok(Self { kernels: kernels.collect::<Result<_>>()?, variables })
    }
}

fn metadata(file: &ElfFile64<'_>) -> Result<Value> {
    for segment in file.elf_program_headers() {
        for note in segment.notes(file.endian(), file.data())?.into_iter().flatten() {
            let note = note?;
            if note.name() == b"AMDGPU" && note.n_type(file.endian()) == NT_AMDGPU_METADATA {
                return Ok(rmpv::decode::read_value(&mut note.desc())?);
            }
        }
    }
    Ok(Value::Nil)
}

fn layout(file: &ElfFile64<'_>, kernel: &Value) -> Option<KernelLayout> {
    let descriptor = kernel[".symbol"].as_str()?;
    let is_hidden = |argument: &Value| {
        argument[".value_kind"].as_str().is_some_and(|kind| kind.starts_with("hidden_"))
    };
    let place = |argument: &Value| {
        let offset = argument[".offset"].as_u64()? as usize;
        Some(offset..offset + argument[".size"].as_u64()? as usize)
    };
    let arguments = kernel[".args"].as_array().into_iter().flatten();
    let arguments: Vec<_> = arguments.filter(|argument| !is_hidden(argument)).collect();
    let is_pointer =
        |&index: &usize| arguments[index][".value_kind"].as_str() == Some("global_buffer");
    let name = descriptor.strip_suffix(".kd")?;
    let find = |name| file.dynamic_symbols().find(|symbol| symbol.name() == Ok(name));
    let (entry, text) = (find(name)?, file.section_by_name(".text")?);
    let code = text.data_range(entry.address(), entry.size()).ok()?;
    Some(KernelLayout {
        symbol: name.into(),
        is_empty: code.is_some_and(|code| END_PROGRAM.iter().any(|end| code == end.to_le_bytes())),
        descriptor: find(descriptor)?.address(),
        pointers: (0..arguments.len()).filter(is_pointer).collect(),
        arguments: arguments.into_iter().map(place).collect::<Option<_>>()?,
        static_shared_memory: kernel[".group_segment_fixed_size"].as_u64()? as u32,
    })
}
