"""Files that weir does not read are named for what they are."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import sqlite3
import wave
import zipfile

import joblib
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import scipy.io
import scipy.sparse
import zstandard
from ingest.arrays import npy
from PIL import Image

X = np.arange(12.0).reshape(6, 2)
CSV = b"a,b\n1,2\n3,4\n"
RDS = b"X\n\0\0\0\3\0\4\3\1\0\3\5\0\0\0\0\5UTF-8"


def saved(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


def zipped(entries):
    def save(file):
        with zipfile.ZipFile(file, "w") as archive:
            for name, text in entries.items():
                archive.writestr(name, text)

    return saved(save)


def database():
    connection = sqlite3.connect(":memory:")
    connection.execute("create table t (a)")
    content = connection.serialize()
    connection.close()
    return content


def sound(file):
    with wave.open(file, "w") as out:
        out.setparams((1, 2, 8000, 0, "NONE", ""))
        out.writeframes(bytes(200))


CASES = [
    ("a", zipped({"docProps/app.xml": "", "xl/workbook.xml": ""}), "Excel workbook (.xlsx)"),
    ("a.XLSX", zipped({"customXml/item1.xml": "", "xl/workbook.xml": ""}), "Excel workbook"),
    ("a.docx", zipped({"[Content_Types].xml": ""}), "a document"),
    ("a", zipped({"mimetype": "application/vnd.oasis.opendocument.spreadsheet"}), "(.ods)"),
    ("a.pt", zipped({"a/data.pkl": ""}), "PyTorch"),
    ("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(504), "(.xls)"),
    ("a", pickle.dumps(X), "pickle"),
    ("a.gz", gzip.compress(pickle.dumps(X, 2)), "pickle"),
    ("a.pkl", pickle.dumps(X, 0), "pickle"),
    ("a.joblib", saved(lambda file: joblib.dump(X, file, compress=3)), "pickle"),
    ("a", safetensors.numpy.save({"x": X}), "safetensors"),
    ("a", database(), "SQLite"),
    ("a", saved(lambda file: Image.new("1", (8, 8)).save(file, "pdf")), "PDF"),
    ("a.mat", saved(lambda file: scipy.io.savemat(file, {"x": X})), "-v7.3"),
    ("a.npz", saved(lambda file: scipy.sparse.save_npz(file, scipy.sparse.csr_array(X))), "sparse"),
    ("a", gzip.compress(RDS), "write.csv"),
    ("a.rds", lzma.compress(RDS), "write.csv"),
    ("a", gzip.compress(b"RDX3\n" + RDS), "write.csv"),
    ("a.dta", saved(pd.DataFrame(X, columns=["a", "b"]).to_stata), "read_stata"),
    ("a", saved(lambda file: pd.DataFrame({"a": [1]}).to_stata(file, version=118)), "read_stata"),
    ("a", saved(sound), "sound"),
    ("a", lzma.compress(CSV), "xz -dc"),
    ("a", bz2.compress(CSV, 1), "bzip2 -dc"),
    ("a", zstandard.compress(CSV), "zstd -dc"),
    ("a", b"7z\xbc\xaf\x27\x1c\0\4" + bytes(40), "7z x"),
    ("a", json.dumps([{"a": 1}], indent=2).encode(), "JSON"),
    ("a.csv", b"\n\n\n<!DOCTYPE html>\n<html>", "web page"),
    ("a", b'\xef\xbb\xbf<?xml version="1.0"?>\n<a/>', "XML"),
]


@pytest.mark.parametrize(("name", "content", "words"), CASES, ids=[case[2] for case in CASES])
def test_it_is_named(ingest, tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    assert words in ingest.fails(tmp_path / name)


def test_wherever_a_file_is_given(ingest, weir, tmp_path):
    scipy.io.savemat(tmp_path / "old.mat", {"x": X})
    x = ingest.file(npy(X))
    stored = ingest(x, "--labels", ingest.file(npy(X[:, 0] ** 2 / 7)))
    weir("train", stored.folder, "-o", "run", "--model", "dense", "--epochs", 1, "--val", 0)
    for command in (
        ["ingest", "old.mat:/x", "-o", "d"],
        ["ingest", x, "--labels", "old.mat", "-o", "d"],
        ["predict", "run", "old.mat"],
        ["eval", "run", x, "--labels", "old.mat"],
    ):
        assert "old.mat is a MATLAB file" in weir.fails(*command)


@pytest.mark.parametrize("header", ["ORCID,b", "X,b", "ID3,b", "[mm],b", "species,DUCK", "BZh,b"])
def test_a_table_that_starts_alike_is_read(ingest, tmp_path, header):
    (tmp_path / "a.xls").write_text(f"{header}\n1,2\n3,5\n")
    assert ingest(tmp_path / "a.xls").features == header.split(",")
