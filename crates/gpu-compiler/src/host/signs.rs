//! What shows that a declaration is the host's.

use std::collections::{HashMap, HashSet};

use super::Index;
use crate::lexer::is_identifier;
use crate::outline::{Kind, Space};

/// How the names of host libraries start, before a capital letter or an underscore.
const LIBRARIES: &str = "cuda cu cublas cudnn cufft cusolver cusparse hip nccl nvml nvrtc nvtx MPI \
    omp pthread Py TORCH AT PYBIND11";
/// How those of their names start that kernels use.
const FOR_KERNELS: &str = "cuC cuDoubleComplex cuFloatComplex cuda_ cu_ hip_ cudaGridDependency \
    cudaTrigger cudaTextureObject cudaSurfaceObject hipC hipTextureObject hipFloatComplex";
const FRAMEWORKS: &[&str] =
    &["at", "c10", "caffe2", "paddle", "py", "pybind11", "tensorflow", "torch"];
/// The namespaces that kernels can use without the user's files declaring them.
pub(super) const DEVICE_NAMESPACES: &[&str] =
    &["std", "cooperative_groups", "cub", "cuda", "nv", "nvcuda", "wmma"];
/// What the C and C++ libraries have only on the host.
const HOST_TYPES: &str = "FILE chrono deque exception filesystem fstream function hash ifstream \
    istream list logic_error map mt19937 mutex ofstream ostream ostringstream queue runtime_error set \
    shared_ptr string stringstream thread unique_ptr unordered_map unordered_set vector";
const HOST_CALLS: &str = "abort atoi calloc exit fclose fopen fprintf getenv gettimeofday \
    make_shared make_unique rand realloc snprintf sprintf srand strcmp strlen to_string";
/// No kernel can use these, even on the CPU.
const STREAMS: &[&str] = &["cerr", "clog", "cout"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sign {
    None,
    /// It uses a library that only a compiler for the CPU may have.
    Library,
    /// It is `main`, launches a kernel, prints to a stream, or uses a GPU's host API or a framework.
    Certain,
}

/// The strongest sign in each declaration, or in the declarations that it depends on.
pub(super) fn find(index: &Index<'_>) -> Vec<Sign> {
    let (outline, reader) = (index.outline, Reader::new(index));
    let (mut signs, mut users) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    for (at, declaration) in outline.declarations.iter().enumerate() {
        let is_main = declaration.kind == Kind::Function
            && declaration.class.is_none()
            && declaration.qualified(declaration.name()) == "main";
        let mut sign = if is_main { Sign::Certain } else { Sign::None };
        for token in index.own_tokens(at) {
            sign = sign.max(reader.sign_at(token));
            let word = outline.text(token);
            let is_use = index.called(word).next().is_some_and(|(_, first)| match first.kind {
                Kind::Function => index.is_call(token) && !index.is_member(token),
                Kind::Type => index.is_type(token),
                _ => declaration.kind == Kind::Variable && !index.is_member(token),
            });
            if is_use && (declaration.space != Space::Kernel || declaration.is_specialisation) {
                users.entry(word).or_default().push(at);
            }
        }
        signs.push(sign);
    }
    [Sign::Certain, Sign::Library].into_iter().for_each(|it| spread(index, &users, &mut signs, it));
    signs
}

/// Gives `sign` to the classes of the variables that have it, and to the `users` of each name all of
/// whose definitions do.
fn spread(index: &Index<'_>, users: &HashMap<&str, Vec<usize>>, signs: &mut [Sign], sign: Sign) {
    let outline = index.outline;
    let defines = |at: usize| {
        let it = &outline.declarations[at];
        let only_announces =
            matches!(outline.text(it.range.end.wrapping_sub(3)), "struct" | "class");
        it.class.is_none() && (it.body.is_some() || it.kind != Kind::Function && !only_announces)
    };
    let count = |all: &Vec<usize>| all.iter().filter(|&&at| defines(at)).count();
    let mut left: HashMap<_, _> =
        index.by_name.iter().map(|(name, all)| (*name, count(all))).collect();
    let mut pending: Vec<_> = (0..signs.len()).filter(|&at| signs[at] >= sign).collect();
    while let Some(at) = pending.pop() {
        let declaration = &outline.declarations[at];
        let mut next =
            Vec::from_iter(declaration.class.filter(|_| declaration.kind == Kind::Variable));
        for name in
            declaration.names.iter().filter(|_| defines(at) && declaration.kind != Kind::Directive)
        {
            let left = left.entry(name).or_default();
            *left = left.wrapping_sub(1);
            next.extend(users.get(&**name).filter(|_| *left == 0).into_iter().flatten());
        }
        for at in next {
            if signs[at] < sign {
                signs[at] = sign;
                pending.push(at);
            }
        }
    }
}

struct Reader<'a> {
    index: &'a Index<'a>,
    /// The words that the user's files may declare, since they appear other than before `::`.
    known: HashSet<&'a str>,
    host_types: HashSet<&'a str>,
    host_calls: HashSet<&'a str>,
}

impl<'a> Reader<'a> {
    fn new(index: &'a Index<'a>) -> Self {
        let outline = index.outline;
        let known = (0..outline.tokens.len()).filter(|&at| outline.text(at + 1) != "::");
        let known =
            known.map(|at| outline.text(at)).chain(DEVICE_NAMESPACES.iter().copied()).collect();
        let [host_types, host_calls] = [HOST_TYPES, HOST_CALLS].map(|it| it.split(' ').collect());
        Self { index, known, host_types, host_calls }
    }

    fn sign_at(&self, at: usize) -> Sign {
        let (index, outline) = (self.index, self.index.outline);
        let [before, word, next] = [at.wrapping_sub(1), at, at + 1].map(|at| outline.text(at));
        if !is_identifier(word) {
            return if index.is_launch(at) { Sign::Certain } else { Sign::None };
        }
        let is_standard = before == "::" && outline.text(at.wrapping_sub(2)) == "std";
        if index.is_member(at) || index.declares(word) && !is_standard {
            return Sign::None;
        }
        if next == "::" && before != "::" {
            return match word {
                _ if FRAMEWORKS.contains(&word) => Sign::Certain,
                _ if self.known.contains(word) => Sign::None,
                _ => Sign::Library,
            };
        }
        let is_of = |library| {
            word.strip_prefix(library)
                .is_some_and(|rest| rest.starts_with(|it: char| it.is_uppercase() || it == '_'))
        };
        // A variable of the user's may be called `cudaData`, but is neither called nor a type.
        if (next == "(" || word.ends_with("_t") || is_identifier(next) && word.starts_with("cuda"))
            && LIBRARIES.split(' ').any(is_of)
            && !FOR_KERNELS.split(' ').any(|start| word.starts_with(start))
        {
            return Sign::Certain;
        }
        if STREAMS.contains(&word) && (is_standard || outline.has_at(at + 1, "<<")) {
            return Sign::Certain;
        }
        let is_type =
            || word == "FILE" || is_identifier(next) || outline.list_end(at + 1).is_some();
        let is_hosts = word == "throw"
            || self.host_calls.contains(word) && index.is_call(at)
            || self.host_types.contains(word) && (is_standard || before != "::" && is_type());
        if is_hosts { Sign::Library } else { Sign::None }
    }
}
