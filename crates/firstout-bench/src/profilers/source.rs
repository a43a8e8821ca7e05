//! A file that a target has loaded, cut into the source files that it was made from.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use firstout_results::Text;
use firstout_results::functions::{Frame, FrameKind};
use sourcemap::{DecodedMap, SourceMap};

use super::package::{Program, SourceFile};
use super::raw::{RawFrame, loader, local_path};

const MAX_FILE_BYTES: u64 = 256 << 20;
const MAP_COMMENT: &str = "//# sourceMappingURL=";
const SOURCE_ENDINGS: [&str; 10] = ["js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx", "json", "wasm"];
const HASH_LENGTH: usize = 8;
/// Parts of a function's name that the runtime adds.
const RUNTIME_WORDS: &str = "get set locals lambda listcomp dictcomp setcomp genexpr computed instance_members_initializer \
    static_initializer __main__";

pub(super) struct Source {
    /// Empty if it cannot be read.
    text: String,
    line_starts: Vec<usize>,
    /// Each with the offset where it begins. The first begins at 0.
    sections: Vec<(usize, SourceFile)>,
    map: Option<SourceMap>,
    /// Whether it is older than the run, and so is its map.
    is_harmless: bool,
}

/// Whether the file was last made, renamed or written before `began`, by the file clock.
pub(super) fn predates(path: &Path, began: Duration) -> bool {
    let changed =
        |file: fs::Metadata| Some(Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?));
    path.is_absolute() && path.symlink_metadata().ok().and_then(changed).is_some_and(|changed| changed < began)
}

impl Source {
    pub(super) fn read(path: &Path, program: &Program, began: Duration, bytes_left: &mut u64) -> Self {
        let text = read_within(path, bytes_left).unwrap_or_default();
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let mut whole = program.place(path);
        let is_hashed = remove_hash(&mut whole.file);
        let mut source =
            Self { text, line_starts, sections: Vec::new(), map: None, is_harmless: predates(path, began) };
        let mut named = source.path_comments();
        // One such comment in a file of a plain name is a person's.
        if named.len() < 2 && !is_hashed {
            named.clear();
        }
        if named.is_empty() {
            source.map = source.read_map(path, began, bytes_left);
            named = source.mapped_sources();
        }
        source.sections = named.iter().map(|(at, name)| (*at, program.place_in(&whole, name))).collect();
        // A dependency that was bundled before has chunks of its own.
        for (_, place) in &mut source.sections {
            remove_hash(&mut place.file);
        }
        match source.sections.first_mut() {
            Some((at, _)) => *at = 0,
            None => source.sections.push((0, whole)),
        }
        source
    }

    /// The comments with which esbuild and Bun begin each source file, after an empty line.
    fn path_comments(&self) -> Vec<(usize, String)> {
        let comment = |&at: &usize| {
            let path = self.text[at..].strip_prefix("// ")?.lines().next()?;
            let is_path =
                SOURCE_ENDINGS.contains(&path.rsplit_once('.')?.1) && !path.contains(' ') && !path.contains("://");
            (is_path && (at == 0 || self.text[..at].ends_with("\n\n"))).then(|| (at, path.into()))
        };
        self.line_starts.iter().filter_map(comment).collect()
    }

    fn read_map(&self, path: &Path, began: Duration, bytes_left: &mut u64) -> Option<SourceMap> {
        let address = self.text.trim_end().rsplit('\n').next()?.strip_prefix(MAP_COMMENT)?;
        let decoded = if let Some((_, encoded)) = address.strip_prefix("data:").and_then(|it| it.split_once(";base64,"))
        {
            sourcemap::decode_data_url(&format!("data:application/json;base64,{encoded}"))
        } else {
            let file = local_path(address).unwrap_or_else(|| path.with_file_name(address));
            let is_as_old = !self.is_harmless || predates(&file, began);
            sourcemap::decode_slice(read_within(&file, bytes_left).filter(|_| is_as_old)?.as_bytes())
        };
        match decoded.ok()? {
            DecodedMap::Regular(map) => Some(map),
            DecodedMap::Index(index) => index.flatten().ok(),
            DecodedMap::Hermes(_) => None,
        }
    }

    fn mapped_sources(&self) -> Vec<(usize, String)> {
        let mut named: Vec<(usize, String)> = Vec::new();
        for token in self.map.iter().flat_map(SourceMap::tokens) {
            if let Some(name) = token.get_source().filter(|name| named.last().is_none_or(|(_, last)| last != name)) {
                named.push((self.offset(token.get_dst_line() as usize, token.get_dst_col() as usize), name.into()));
            }
        }
        named
    }

    /// A column counts UTF-16 units, so past other characters than ASCII this falls a little short.
    fn offset(&self, line: usize, column: usize) -> usize {
        self.line_starts.get(line).map_or(self.text.len(), |start| start.saturating_add(column).min(self.text.len()))
    }

    fn end_of(&self, section: usize) -> usize {
        self.sections.get(section + 1).map_or(self.text.len(), |(at, _)| *at)
    }

    /// The top-level code of each source file, with its bytes.
    pub(super) fn sections(&self) -> impl Iterator<Item = (Frame, u64)> {
        self.sections.iter().enumerate().map(|(index, (at, place))| {
            (self.frame_in(place, FrameKind::TopLevel, Text::default()), self.end_of(index).saturating_sub(*at) as u64)
        })
    }

    pub(super) fn frame(&self, raw: &RawFrame) -> Frame {
        let at = self.offset(raw.line, raw.column);
        let section = self.sections.partition_point(|(start, _)| *start <= at).saturating_sub(1);
        let (start, place) = &self.sections[section];
        let is_file = raw.name == "<module>" || (raw.name.is_empty() && raw.line == 0 && raw.column == 0);
        if is_file && self.sections.len() > 1 {
            return loader();
        }
        // esbuild wraps a module that it runs late in a function which is named by the module's path.
        let mut unhashed = raw.name.clone();
        remove_hash(&mut unhashed);
        if is_file || unhashed.ends_with(&place.file) {
            return self.frame_in(place, FrameKind::TopLevel, Text::default());
        }
        let kind = if place.is_runtime() { FrameKind::Runtime } else { FrameKind::Function };
        if let Some(original) = self.original_name(raw) {
            return self.frame_in(place, kind, self.quote(original));
        }
        let text = self.text.get(*start..self.end_of(section)).unwrap_or(&self.text);
        // A minified file is one long section, in which most names stand just before their function.
        let near = self.text.get(at.saturating_sub(raw.name.len() + 32)..at).unwrap_or_default();
        let is_written =
            |word: &str| near.contains(word) || RUNTIME_WORDS.split(' ').any(|it| it == word) || text.contains(word);
        let is_proved = raw.name.split(['.', ' ', '<', '>']).all(is_written);
        self.frame_in(place, kind, if is_proved { self.quote(&raw.name) } else { Text::private(&raw.name) })
    }

    /// Whether it holds the function's file, and the function's name is not in that.
    pub(super) fn lacks(&self, function: &Frame) -> bool {
        let [file, package] = [&function.file, &function.package].map(|text| text.as_ref().map(Text::whole));
        let name = function.name.whole().rsplit(['.', ' ']).next().unwrap_or_default();
        let places = self.sections.iter().enumerate();
        let mut own =
            places.filter(|(_, (_, it))| Some(&*it.file) == file && it.package.as_deref() == package).peekable();
        let has_name = |(index, (start, _)): (usize, &(usize, SourceFile))| {
            self.text.get(*start..self.end_of(index)).is_none_or(|text| text.contains(name))
        };
        self.map.is_none() && own.peek().is_some() && !own.any(has_name)
    }

    /// V8 places a function at its parameters, which follow its name.
    fn original_name(&self, raw: &RawFrame) -> Option<&str> {
        let map = self.map.as_ref().filter(|_| !raw.name.is_empty())?;
        let column = u32::try_from(raw.column.checked_sub(raw.name.len())?).ok()?;
        let token = map.lookup_token(u32::try_from(raw.line).ok()?, column)?;
        token.get_name().filter(|_| token.get_dst_col() == column)
    }

    fn frame_in(&self, place: &SourceFile, kind: FrameKind, name: Text) -> Frame {
        let package = place.package.as_ref().map(|package| self.quote(package));
        Frame { kind, name, file: Some(self.quote(&place.file)), package, is_dependency: place.is_dependency }
    }

    fn quote(&self, words: &str) -> Text {
        if self.is_harmless { Text::harmless(words) } else { Text::private(words) }
    }
}

fn read_within(path: &Path, bytes_left: &mut u64) -> Option<String> {
    let length = path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_FILE_BYTES)?.len();
    *bytes_left = bytes_left.checked_sub(length)?;
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

/// Makes `chunk.js` of `chunk-FM3J33MR.js`, whose hash changes with each release.
fn remove_hash(file: &mut String) -> bool {
    let hash = || {
        let end = file.rfind('.').filter(|&end| SOURCE_ENDINGS.contains(&&file[end + 1..]))?;
        let start = end.checked_sub(HASH_LENGTH + 1)?;
        let letters = file.get(start..end)?.strip_prefix(['-', '.'])?;
        let unusual = letters.bytes().filter(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit()).count();
        (unusual >= 3 && !letters.contains(['/', '.'])).then_some(start..end)
    };
    hash().map(|hash| file.replace_range(hash, "")).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(files: &[(&str, &str)], began: Duration) -> Source {
        let folder = tempfile::tempdir().unwrap();
        let package = folder.path().join("node_modules/@x/agent");
        fs::create_dir_all(&package).unwrap();
        for (name, text) in files {
            fs::write(package.join(name), text).unwrap();
        }
        let path = package.join(files[0].0);
        Source::read(&path, &Program::new(None, [path.as_path()].into_iter()), began, &mut 10_000)
    }

    fn shown(source: &Source, name: &str, line: usize, column: usize) -> String {
        let frame = source.frame(&RawFrame { name: name.into(), file: String::new(), line, column });
        let [file, package] = [frame.file, frame.package].map(Option::unwrap_or_default);
        format!("{:?} {} {file} {package} {}", frame.kind, frame.name, frame.is_dependency)
    }

    const BUNDLE: &str =
        "import 'x';\n\n// a/node_modules/ajv/core.js\nfunction compile() {}\n\n// src/check.ts\nfunction check() {}\n";

    #[test]
    fn a_bundle_is_cut_at_its_path_comments() {
        let source = read(&[("chunk-FM3J33MR.js", BUNDLE)], Duration::MAX);
        assert_eq!(shown(&source, "compile", 3, 16), "Function compile core.js ajv true");
        assert_eq!(shown(&source, "check", 6, 14), "Function check src/check.ts @x/agent false");
        assert_eq!(shown(&source, "", 0, 0), "Loader loading modules   false");
        assert_eq!(source.sections().map(|(_, bytes)| bytes).collect::<Vec<_>>(), [66, 36]);
        let lacks = |name: &str, line| {
            source.lacks(&source.frame(&RawFrame { name: name.into(), file: String::new(), line, column: 1 }))
        };
        assert_eq!([lacks("check", 3), lacks("check", 6)], [true, false]);
    }

    #[test]
    fn a_chunk_without_comments_loses_its_hash() {
        for (name, shown_as) in [("dist-54LGNLWW.js", "dist.js"), ("auth-provider.js", "auth-provider.js")] {
            let source = read(&[(name, "function f() {}")], Duration::MAX);
            assert_eq!(shown(&source, "f", 0, 10), format!("Function f {shown_as} @x/agent false"));
        }
    }

    #[test]
    fn a_source_map_gives_the_file_and_the_name_from_before_minifying() {
        let map = r#"{"version":3,"sources":["../src/a.ts","../node_modules/zod/b.js"],"names":["first","second"],
            "mappings":"AAAA,SAASA,KCAT,SAASC"}"#;
        let code = "function a(){}function b(){}\n//# sourceMappingURL=min.js.map\n";
        let source = read(&[("min.js", code), ("min.js.map", map)], Duration::MAX);
        assert_eq!(shown(&source, "a", 0, 10), "Function first src/a.ts @x/agent false");
        assert_eq!(shown(&source, "b", 0, 24), "Function second b.js zod true");
    }

    #[test]
    fn only_a_name_that_stood_in_the_file_before_the_run_is_shared() {
        let [old, new] = [Duration::MAX, Duration::ZERO].map(|began| read(&[("main.js", BUNDLE)], began));
        assert_eq!(shown(&old, "get check.hunter2", 6, 14), "Function [redacted] src/check.ts @x/agent false");
        assert_eq!(shown(&new, "check", 6, 14), "Function [redacted] [redacted] [redacted] false");
    }
}
