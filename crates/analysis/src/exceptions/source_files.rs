//! Finds the source files that a stack trace names, and which of a repository's files they are.

use indexmap::IndexSet;

const MAX_FILES: usize = 30;
const EXTENSIONS: &str = "py js mjs cjs jsx ts mts cts tsx java kt scala groovy clj cs fs go rs rb php ex exs c cc cpp swift";
const JVM_EXTENSIONS: [&str; 5] = ["java", "kt", "scala", "groovy", "clj"];
/// A frame names the compiled file, and the repository has its source.
const SCRIPT_EXTENSIONS: [&str; 8] = ["js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx"];
/// Parts of the paths at which dependencies and runtimes are installed.
const LIBRARIES: [&str; 11] = [
    "site-packages/",
    "dist-packages/",
    "/lib/python",
    "node_modules/",
    "/pkg/mod/",
    "/usr/local/go/",
    "/.cargo/",
    "/rustc/",
    "/gems/",
    "/vendor/",
    "/usr/lib/",
];
/// So many files have these names that one of their folders has to match too.
const COMMON_NAMES: [&str; 12] = [
    "__init__", "index", "main", "mod", "lib", "app", "utils", "util", "views", "models",
    "handler", "server",
];

/// Reads the file from one frame. The JVM gives only its name, and the package stands for its folders.
fn file_in(line: &str) -> Option<String> {
    let line = line.trim().replace('\\', "/");
    let is_source = |word: &&str| {
        let extension = word.rsplit_once('.').map(|(_, extension)| extension);
        let after = line.rsplit(*word).next().unwrap_or_default();
        let has_line_number = after.starts_with([':', '(']) || after.starts_with("\", line ");
        has_line_number && EXTENSIONS.split(' ').any(|known| Some(known) == extension)
    };
    let path = line
        .split([' ', '\t', '"', '(', ')', ':'])
        .rfind(is_source)?;
    if LIBRARIES.iter().any(|part| path.contains(part)) {
        return None;
    }
    let (_, extension) = path.rsplit_once('.')?;
    if !JVM_EXTENSIONS.contains(&extension) {
        return Some(path.to_owned());
    }
    let (method, _) = line.split_once('(')?;
    let mut folders = Vec::from_iter(method.rsplit([' ', '/']).next()?.split('.'));
    folders.truncate(folders.len().saturating_sub(2));
    folders.push(path);
    Some(folders.join("/"))
}

/// Lists the files of a stack trace that are not a library's, the innermost first.
pub(super) fn named_in(stack_trace: &str) -> Vec<String> {
    let mut files = Vec::from_iter(stack_trace.lines().filter_map(file_in));
    // Python prints the innermost frame last.
    if files.first().is_some_and(|file| file.ends_with(".py")) {
        files.reverse();
    }
    IndexSet::<String>::from_iter(files)
        .into_iter()
        .take(MAX_FILES)
        .collect()
}

/// Splits a path into its extension, and its name and folders from the inside out.
fn parts_of(path: &str) -> (&str, Vec<&str>) {
    let (stem, extension) = path.rsplit_once('.').unwrap_or((path, ""));
    let extension = if SCRIPT_EXTENSIONS.contains(&extension) {
        "js"
    } else {
        extension
    };
    (
        extension,
        stem.rsplit('/')
            .filter(|part| !matches!(*part, "" | "."))
            .collect(),
    )
}

/// Counts the parts that a frame's path and a repository's end in alike, if that is enough to be the same file. An image
/// puts the code in another folder than the repository has it in.
fn likeness(frame: &str, path: &str) -> Option<usize> {
    let ((kind, frame), (its_kind, path)) = (parts_of(frame), parts_of(path));
    let shared = frame
        .iter()
        .zip(&path)
        .take_while(|(one, other)| one == other)
        .count();
    let is_enough = match shared {
        0 => false,
        _ if JVM_EXTENSIONS.contains(&kind) => shared == frame.len(),
        1 => !COMMON_NAMES.contains(&frame[0]) || path.len() == 1,
        _ => true,
    };
    (kind == its_kind && is_enough).then_some(shared)
}

/// Lists the `changed` paths that the frames name, in the order of the frames.
pub fn changed_among(frames: &[String], changed: &[&str]) -> Vec<String> {
    let best = |frame: &String| {
        let alike = changed
            .iter()
            .filter_map(|path| Some((likeness(frame, path)?, *path)));
        alike
            .max_by_key(|(shared, _)| *shared)
            .map(|(_, path)| path.to_owned())
    };
    IndexSet::<String>::from_iter(frames.iter().filter_map(best))
        .into_iter()
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runtimes_frames_find_their_changed_files_and_no_librarys() {
        let changed = [
            "services/orders/coupons.py",
            "services/orders/flask/app.py",
            "services/orders/api/views.py",
            "admin/views.py",
            "web/src/cart/total.ts",
            "web/src/index.ts",
            "pay/src/main/java/com/shop/Card.java",
            "pay/src/main/java/com/shop/Socket.java",
            "internal/stock/reserve.go",
            "Shop/Controllers/CartController.cs",
            "README.md",
        ];
        let traces = [
            (
                "Traceback (most recent call last):\n  File \"/usr/lib/python3/site-packages/flask/app.py\", line 9, in run\n  File \"/app/api/views.py\", line 4, in post\n    open(\"total.js\")\n  File \"/app/coupons.py\", line 12, in read\nKeyError: 'coupon'",
                "services/orders/coupons.py services/orders/api/views.py",
            ),
            (
                "TypeError: x\n    at sum (file:///srv/dist/cart/total.js:3:9)\n    at /srv/node_modules/router/index.js:1:1\n    at Socket.emit (/srv/dist/jobs/index.js:5:1)",
                "web/src/cart/total.ts",
            ),
            (
                "java.io.IOException: x\n\tat java.base/java.net.Socket.read(Socket.java:9)\n\tat app//com.shop.Card$Vault.charge(Card.java:41) ~[app.jar:1.0]",
                "pay/src/main/java/com/shop/Card.java",
            ),
            (
                "panic: x\ngoroutine 1 [running]:\nshop.Reserve()\n\t/build/internal/stock/reserve.go:31 +0x1d",
                "internal/stock/reserve.go",
            ),
            (
                "System.Exception: x\r\n   at Shop.CartController.Get() in C:\\src\\Shop\\Controllers\\CartController.cs:line 22\r\n",
                "Shop/Controllers/CartController.cs",
            ),
        ];
        for (trace, expected) in traces {
            assert_eq!(
                changed_among(&named_in(trace), &changed).join(" "),
                expected
            );
        }
    }
}
