"""`python -m lantern`, and the bound on the disk cache."""

import os
from unittest import mock

import pytest

import lantern
from lantern.__main__ import main
from lantern.compiler.codegen import cache


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LANTERN_CACHE_DIR", str(tmp_path))
    return tmp_path


def test_it_reports_and_clears_only_what_is_its_own(folder, capsys):
    (folder / "notes.so").write_text("mine")
    lantern.diff(lambda x: x + 1)(1.0)
    main([])
    report = capsys.readouterr().out
    assert all(word in report for word in ("Compiler:", "cpp (in use)", "OpenBLAS", "Threads:", f"{folder}, 1 entries"))
    main(["--clear-cache"])
    assert "0 entries" in capsys.readouterr().out and [each.name for each in folder.iterdir()] == ["notes.so"]


def test_a_bad_setting_is_one_line(monkeypatch):
    monkeypatch.setenv("LANTERN_CACHE_LIMIT", "lots")
    with pytest.raises(SystemExit, match="LANTERN_CACHE_LIMIT must be a positive whole number"):
        main([])


def test_the_least_recently_used_entry_goes_first(folder, monkeypatch):
    def compile_anew(factor):
        before = set(folder.iterdir())
        assert lantern.diff(lambda x: x * factor)(1.0) == factor
        return set(folder.iterdir()) - before

    (first,), (second,) = compile_anew(2.0), compile_anew(3.0)
    os.utime(first, (0, 1))
    os.utime(second, (0, 2))
    assert not compile_anew(2.0)
    monkeypatch.setenv("LANTERN_CACHE_LIMIT", str(first.stat().st_size * 5 // 2))
    (third,) = compile_anew(4.0)
    assert set(folder.iterdir()) == {first, third}


def test_a_full_cache_keeps_its_limit_and_is_seldom_listed(folder, monkeypatch):
    monkeypatch.setenv("LANTERN_CACHE_LIMIT", str(limit := 64_000))
    with mock.patch.object(cache, "entries", wraps=cache.entries) as listing:
        for n in range(1000):
            cache.write(f"{n:040x}.plan", bytes(68))
            assert len(os.listdir(folder)) * 100 <= limit  # with its seal, an entry has 100 bytes
    assert listing.call_count <= 100 and len(os.listdir(folder)) * 100 > 0.95 * limit
