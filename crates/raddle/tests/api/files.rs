//! Arrays in and out of files, and of `ndarray`.

use raddle::io::{self, Metadata};
use raddle::{Array, DType, ErrorKind, Owner, Result, Tree};
use std::collections::BTreeMap;
use std::fs;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use zip::write::SimpleFileOptions;

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Folder {
        Folder(tempfile::Builder::new().prefix("mes données ").tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }
}

fn npy(version: u8, code: &str, fortran: &str, shape: &str, elements: &[u8]) -> Vec<u8> {
    let text = format!("{{'descr': {code}, 'fortran_order': {fortran}, 'shape': {shape}, }} \n");
    let length = &(text.len() as u32).to_le_bytes()[..if version == 1 { 2 } else { 4 }];
    [b"\x93NUMPY", &[version, 0][..], length, text.as_bytes(), elements].concat()
}

fn npz(name: &str, member: &[u8]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    zip.start_file(name, options).unwrap();
    zip.write_all(member).unwrap();
    zip.finish().unwrap().into_inner()
}

fn safetensors(header: &str, elements: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), elements].concat()
}

fn one_tensor(dtype: &str, shape: &str, end: u64, elements: &[u8]) -> Vec<u8> {
    let header =
        format!(r#"{{"x":{{"dtype":"{dtype}","shape":{shape},"data_offsets":[0,{end}]}}}}"#);
    safetensors(&header, elements)
}

fn map_npy(path: &Path) -> Result<Array> {
    // SAFETY: the tests' files are private, and not written in place while an array of one lives.
    unsafe { io::map_npy(path) }
}

fn map_safetensors(path: &Path) -> Result<io::Archive> {
    // SAFETY: as in `map_npy`.
    unsafe { io::map_safetensors(path) }
}

fn map_raw(path: &Path, dtype: DType, shape: &[i64], offset: usize) -> Result<Array> {
    // SAFETY: as in `map_npy`.
    unsafe { io::map_raw(path, dtype, shape, offset) }
}

fn contents(tree: &impl Tree) -> Vec<(String, DType, Vec<usize>, Vec<u8>)> {
    let describe = |(name, x): (_, &Array)| {
        (name, x.dtype(), x.extents().unwrap(), x.to_bytes().unwrap().into())
    };
    tree.named().into_iter().map(describe).collect()
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, path: &Path, cause: &str) {
    let Err(error) = outcome else { panic!("accepted in spite of: {cause}") };
    assert_eq!((error.kind(), error.line().file), (ErrorKind::File, file!()), "{error}");
    assert!(error.message().contains(path.to_str().unwrap()), "{error}");
    assert!(error.message().contains(cause), "{error}");
}

#[test]
fn every_type_and_shape_comes_back_from_every_format() {
    let folder = Folder::new();
    let bytes = folder.file("bytes", (0..128).map(|at| (at % 3 % 2) as u8).collect::<Vec<_>>());
    let mut arrays = BTreeMap::new();
    for dtype in DType::ALL {
        for shape in [&[][..], &[3], &[2, 0, 5], &[2, 1, 3]] {
            arrays.insert(format!("é {dtype}{shape:?}"), map_raw(&bytes, dtype, shape, 1).unwrap());
        }
    }
    let (path, metadata) = (folder.path("à b"), Metadata::from([("clé".into(), "\"1\"".into())]));
    assert_eq!(io::save_safetensors(&path, &arrays).unwrap_err().kind(), ErrorKind::Type);
    let widest: Vec<_> = arrays.extract_if(.., |_, x| x.dtype() == DType::Complex128).collect();
    io::save_safetensors_with(&path, &arrays, &metadata).unwrap();
    for archive in [io::load_safetensors(&path).unwrap(), map_safetensors(&path).unwrap()] {
        assert_eq!((contents(&archive.arrays), &archive.metadata), (contents(&arrays), &metadata));
    }
    assert!(safetensors::SafeTensors::deserialize(&fs::read(&path).unwrap()).is_ok());

    assert_eq!(io::save_npz(&path, &arrays).unwrap_err().kind(), ErrorKind::Type);
    arrays.retain(|_, array| array.dtype() != DType::BF16);
    arrays.extend(widest);
    arrays.insert("compressible".into(), Array::from_owner(vec![1.5f32; 50_000], [50_000]));
    for save in [io::save_npz, io::save_npz_compressed] {
        save(&path, &arrays).unwrap();
        assert_eq!(contents(&io::load_npz(&path).unwrap().arrays), contents(&arrays));
    }
    assert!(fs::metadata(&path).unwrap().len() < 50_000);
    for array in arrays.values() {
        io::save_npy(&path, array).unwrap();
        assert_eq!(contents(&io::load_npy(&path).unwrap()), contents(array));
        assert_eq!(contents(&map_npy(&path).unwrap()), contents(array));
    }
}

#[test]
fn npy_files_load_in_every_version_and_order() {
    let folder = Folder::new();
    let little = [1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0];
    let plain = npy(1, "'<i2'", "False", "(2, 3)", &little);
    let files = [
        npy(2, "'<i2'", "False", "(2, 3)", &little),
        npy(3, "'<i2'", "False", "(2, 3)", &little),
        npy(1, "'<i2'", "False", "(2L, 3L)", &little),
        npy(1, "'<i2'", "True", "(2, 3)", &[1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6, 0]),
        npy(1, "'>i2'", "True", "(2, 3)", &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6]),
        plain.repeat(2),
    ];
    let expected = contents(&Array::from_slice(&[1i16, 2, 3, 4, 5, 6], [2, 3]));
    for file in files {
        assert_eq!(contents(&io::load_npy(folder.file("x.npy", &file)).unwrap()), expected);
        let archive = io::load_npz(folder.file("x.npz", npz("x.npy", &file))).unwrap();
        assert_eq!(contents(&archive.get("x").unwrap()), expected);
    }
    let big_endian = folder.file("big.npy", npy(1, "'>i2'", "False", "()", &[0, 1]));
    assert_refused(map_npy(&big_endian), &big_endian, "big-endian");
}

#[test]
fn bools_are_saved_as_zero_or_one() {
    let folder = Folder::new();
    let path = folder.file("x.npy", npy(1, "'|b1'", "False", "(3,)", &[0, 255, 1]));
    io::save_npy(&path, &io::load_npy(&path).unwrap()).unwrap();
    assert!(fs::read(&path).unwrap().ends_with(&[0, 1, 1]));
}

#[test]
fn unaligned_mappings_compute_and_outlive_a_save_over_their_file() {
    let folder = Folder::new();
    let elements = [1.5f32.to_le_bytes(), 2.5f32.to_le_bytes()].concat();
    let path = folder.file("x", one_tensor("F32", "[2] ", 8, &elements));
    let x = map_safetensors(&path).unwrap().get("x").unwrap();
    assert_eq!(x.owner(), Some(Owner::MappedFile));
    assert!(!x.to_bytes().unwrap().as_ptr().cast::<f32>().is_aligned());
    io::save_safetensors(&path, &[&x + &x]).unwrap();
    assert_eq!(x.to_vec::<f32>().unwrap(), [1.5, 2.5]);
    let saved = io::load_safetensors(&path).unwrap().get("0").unwrap();
    assert_eq!((saved.owner(), saved.to_vec().unwrap()), (Some(Owner::Ours), vec![3.0f32, 5.0]));
}

#[test]
fn raw_mappings_stay_inside_the_file() {
    let folder = Folder::new();
    let path = folder.file("raw", [9, 1, 0, 2, 0]);
    assert_eq!(map_raw(&path, DType::U16, &[2], 1).unwrap().to_vec::<u16>().unwrap(), [1, 2]);
    assert_refused(map_raw(&path, DType::U16, &[2], 2), &path, "truncated");
    assert_refused(map_raw(&path, DType::U16, &[2], usize::MAX), &path, "truncated");
    assert_refused(map_raw(&path, DType::U16, &[i64::MAX, 4], 0), &path, "too large");
    assert_eq!(map_raw(&path, DType::U8, &[-1], 0).unwrap_err().kind(), ErrorKind::Shape);
    assert_eq!(map_raw(&folder.file("empty", ""), DType::F32, &[0], 0).unwrap().size(), 0);
}

#[test]
fn a_tree_is_restored_only_from_arrays_like_its_own() {
    #[derive(Tree)]
    struct Model {
        layers: Vec<Array>,
        rate: Array,
        heads: usize,
    }
    let model = |layers: &[&[i32]], heads| Model {
        layers: layers.iter().map(|layer| Array::from_slice(layer, layer.len())).collect(),
        rate: Array::from(0.5),
        heads,
    };
    let folder = Folder::new();
    let (path, saved) = (folder.path("model"), model(&[&[1, 2], &[3]], 1));
    io::save_safetensors(&path, &saved).unwrap();
    let archive = io::load_safetensors(&path).unwrap();
    let restored = archive.restore(&model(&[&[0, 0], &[0]], 4)).unwrap();
    assert_eq!((contents(&restored), restored.heads), (contents(&saved), 4));
    assert!(restored.rate.is_weak());

    assert_refused(archive.restore(&model(&[&[0]], 1)), &path, "`layers.0` is i32[2], not i32[1]");
    assert_refused(archive.restore(&model(&[&[0, 0], &[0], &[0]], 1)), &path, "named `layers.2`");
    let narrow = BTreeMap::from([("rate", Array::scalar(0.5f32))]);
    assert_refused(archive.restore(&narrow), &path, "`rate` is f64[], not f32[]");
}

#[test]
fn an_index_gathers_its_shards() {
    let folder = Folder::new();
    for (file, name, value) in [("one", "a", 1), ("two", "b", 2)] {
        let shard = BTreeMap::from([(name, Array::scalar(value))]);
        io::save_safetensors(folder.path(file), &shard).unwrap();
    }
    let index = |homes: &str| {
        folder.file("index.json", format!(r#"{{"metadata":{{"size":8}},"weight_map":{homes}}}"#))
    };
    let archive = map_safetensors(&index(r#"{"a":"one","b":"two"}"#)).unwrap();
    assert_eq!(["a", "b"].map(|name| archive.get(name).unwrap().item::<i32>().unwrap()), [1, 2]);
    let cases = [
        (r#"{"a":"two"}"#, "`two`: no array is named `a`"),
        (r#"{"a":"three"}"#, "`three`"),
        (r#"{"a":"../one"}"#, "outside"),
        ("[]", "not an index"),
    ];
    for (homes, cause) in cases {
        let path = index(homes);
        assert_refused(io::load_safetensors(&path), &path, cause);
    }
}

#[test]
fn lying_and_foreign_npy_files_are_refused() {
    let floats = |shape: &str| npy(1, "'<f4'", "False", shape, &[0; 8]);
    let typed = |code: &str| npy(1, code, "False", "(1,)", &[0; 8]);
    let cases = [
        (b"1.0, 2.0, 3.0\n".to_vec(), "not a .npy file"),
        (npz("x.npy", b""), "zip archive"),
        (npy(4, "'<f4'", "False", "()", &[0; 4]), "version 4.0"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec(), "4294967295 bytes"),
        (floats("(1000000000000,)"), "truncated"),
        (floats("(1,)"), "more bytes"),
        (floats("(4294967296, 4294967296, 0)"), "too large"),
        (floats("(99999999999999999999999,)"), "damaged"),
        (floats("(-2,)"), "damaged"),
        (floats(&format!("({})", "1,".repeat(70))), "70 axes"),
        (floats(&"(".repeat(30_000)), "structured"),
        (typed("[('a', '<f8')]"), "structured"),
        (typed("'|O'"), "Python objects"),
        (typed("'<U2'"), "strings"),
        (typed("'<f16'"), "`<f16`"),
    ];
    let folder = Folder::new();
    for (file, cause) in cases {
        let (path, zipped) = (folder.file("x", &file), folder.file("z", npz("x.npy", &file)));
        assert_refused(io::load_npy(&path), &path, cause);
        assert_refused(map_npy(&path), &path, cause);
        assert_refused(io::load_npz(&zipped), &zipped, cause);
    }
    let path = folder.file("z", npz("data.pkl", b""));
    assert_refused(io::load_npz(&path), &path, "no .npy file");
    let mut flipped = npz("x.npy", &npy(1, "'|u1'", "False", "(4,)", b"abcd"));
    let position = flipped.windows(4).position(|bytes| bytes == b"abcd").unwrap();
    flipped[position] = 0;
    assert_refused(io::load_npz(folder.file("z", flipped)), &path, "checksum");
}

#[test]
fn lying_and_foreign_safetensors_files_are_refused() {
    let cases = [
        (vec![], "empty"),
        (vec![255; 16], "not a safetensors file"),
        (b"version 1 of a pointer".to_vec(), "Git LFS"),
        (npz("data.pkl", b""), "PyTorch"),
        (99_000_000u64.to_le_bytes().to_vec(), "truncated"),
        (safetensors(&"[".repeat(100_000), &[]), "damaged"),
        (one_tensor("U8", "[1099511627776]", 1 << 40, &[0]), "truncated"),
        (one_tensor("F32", "[3]", 4, &[0; 4]), "damaged"),
        (one_tensor("F32", "[4294967296,4294967296]", 0, &[]), "overflow"),
        (one_tensor("F32", "[0,18446744073709551615]", 0, &[]), "too large"),
        (one_tensor("U8", "[1]", 1, &[0; 3]), "2 bytes at the end"),
        (one_tensor("F8_E4M3", "[1]", 1, &[0]), "`x`: the elements are F8_E4M3"),
    ];
    let folder = Folder::new();
    for (file, cause) in cases {
        let path = folder.file("x", file);
        assert_refused(io::load_safetensors(&path), &path, cause);
        assert_refused(map_safetensors(&path), &path, cause);
    }
    assert_refused(io::load_safetensors(folder.0.path()), folder.0.path(), "not a regular file");
}

#[test]
fn every_truncation_is_refused_and_no_changed_byte_panics() {
    type Load = fn(&Path) -> Result<()>;
    let (folder, x) = (Folder::new(), [Array::from_slice(&[1.0f32, 2.0], [2, 1])]);
    io::save_npy(folder.path("npy"), &x[0]).unwrap();
    io::save_npz_compressed(folder.path("npz"), &x).unwrap();
    io::save_safetensors(folder.path("safetensors"), &x).unwrap();
    let formats: [(_, Load); 3] = [
        ("npy", |path| io::load_npy(path).map(drop)),
        ("npz", |path| io::load_npz(path).map(drop)),
        ("safetensors", |path| io::load_safetensors(path).map(drop)),
    ];
    for (name, load) in formats {
        let whole = fs::read(folder.path(name)).unwrap();
        for position in 0..whole.len() {
            let path = folder.file("damaged", &whole[..position]);
            assert_refused(load(&path), &path, if position == 0 { "empty" } else { "truncated" });
            for byte in [0, b'9', 255] {
                let mut changed = whole.clone();
                changed[position] = byte;
                let outcome = load(&folder.file("damaged", changed));
                assert!(outcome.err().is_none_or(|error| error.kind() == ErrorKind::File));
            }
        }
    }
}

#[test]
fn a_failed_save_leaves_only_the_old_file() {
    let folder = Folder::new();
    let (path, one) = (folder.file("old", "whole"), Array::scalar(1));
    let failed = (one.clone(), Array::from_slice(&[1], [2]));
    assert_eq!(io::save_safetensors(&path, &failed).unwrap_err().kind(), ErrorKind::Shape);
    assert!(io::save_npz(&path, &(one.clone(), Array::scalar(raddle::bf16::ONE))).is_err());
    assert!(io::save_safetensors(&path, &BTreeMap::from([("__metadata__", one.clone())])).is_err());
    let named = |name| BTreeMap::from([(name, one.clone())]);
    let clashing = BTreeMap::from([("a", named("b.c")), ("a.b", named("c"))]);
    assert!(io::save_npz(&path, &clashing).unwrap_err().message().contains("named `a.b.c`"));
    assert_refused(io::save_npy(folder.0.path(), &one), folder.0.path(), "not a regular file");
    assert_refused(io::save_npy(folder.path("no/x"), &one), &folder.path("no/x"), "");
    assert_eq!(fs::read_to_string(&path).unwrap(), "whole");
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn a_save_follows_links_and_keeps_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = Folder::new();
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let (link, target) = (folder.path("link"), folder.path("target"));
    symlink("target", &link).unwrap();
    io::save_npy(&link, &Array::scalar(1)).unwrap();
    assert_eq!(mode(&target), mode(&folder.file("ordinary", "")));
    fs::set_permissions(&target, fs::Permissions::from_mode(0o660)).unwrap();
    io::save_npy(&link, &Array::scalar(2)).unwrap();
    assert_eq!((link.is_symlink(), mode(&target)), (true, 0o660));
    assert_eq!(io::load_npy(&target).unwrap().item::<i32>().unwrap(), 2);
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarrays_of_any_layout_convert_and_row_major_ones_are_not_copied() {
    use ndarray::{Array2, Ix1, Ix2, IxDyn, s};
    let grid = Array2::from_shape_fn((4, 5), |(row, column)| (row * 5 + column) as i16 - 7);
    let row = grid.row(1);
    let broadcast = row.broadcast((3, 5)).unwrap();
    for view in
        [grid.view(), grid.t(), grid.slice(s![..;-2, 1..]), grid.slice(s![..0, ..]), broadcast]
    {
        assert_eq!(Array::from(view).to_ndarray::<i16, Ix2>().unwrap(), view);
        assert_eq!(Array::from(view.to_owned()).to_ndarray::<i16, Ix2>().unwrap(), view);
    }
    let rows = grid.clone().slice_move(s![1..3, ..]);
    let address = rows.as_ptr();
    let taken = Array::from(rows);
    assert_eq!(taken.to_bytes().unwrap().as_ptr(), address.cast());
    assert_eq!(taken.to_ndarray::<i16, IxDyn>().unwrap(), grid.slice(s![1..3, ..]).into_dyn());
    assert_eq!(taken.to_ndarray::<i16, Ix1>().unwrap_err().kind(), ErrorKind::Shape);
    assert_eq!(taken.to_ndarray::<f32, Ix2>().unwrap_err().kind(), ErrorKind::Type);
}
