"""Reads the options of a relation on files, and the settings that bear on it. Any that is unknown is refused."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from pyspark.sql import SparkSession

from lantern.queries import kinds
from lantern.queries.lowering import kernel_of
from lantern.queries.problems import NotNative
from lantern.queries.readers.conforming import Rules
from lantern.queries.readers.csv import Layout
from lantern.queries.readers.moments import reading_of
from lantern.queries.readers.tokens import Dialect
from lantern.spark._flare.java import Java, items
from lantern.spark._flare.zones import with_zones

# Each of these has the only value that the engine honours.
_SETTINGS = {
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.files.ignoredPathSegmentRegex": "^[._]",
    "spark.sql.files.archive.reader.enabled": "false",
}
_PARQUET_SETTINGS = {
    "spark.sql.parquet.binaryAsString": "false",
    "spark.sql.parquet.enableVectorizedReader": "true",
    "spark.sql.parquet.fieldId.read.enabled": "false",
    "spark.sql.parquet.int96AsTimestamp": "true",
    "spark.sql.parquet.int96TimestampConversion": "false",
}
_CSV_SETTINGS = {"spark.sql.csv.parser.columnPruning.enabled": "true"}
_DEFAULT_OPTIONS = {
    "ignorecorruptfiles": "false",
    "ignoremissingfiles": "false",
    "multiline": "false",
    "enforceschema": "true",
    "encoding": "utf-8",
    "charset": "utf-8",
    "locale": "en-us",
    "emptyvalue": "",
    "unescapedquotehandling": "stop_at_delimiter",
}
# Spark's index of the files applies these, or they only bear on inferring the schema or on writing.
_HARMLESS_OPTIONS = frozenset(
    """path paths basepath pathglobfilter recursivefilelookup modifiedbefore modifiedafter timezone
    ignoreinvalidpartitionpaths mergeschema inferschema preferdate samplingratio compression serialization.format
    maxrecordsperfile partitionoverwritemode __partition_columns quoteall escapequotes""".split()
)
_FORMAT_OPTIONS = {
    kinds.DATE: "dateFormat",
    kinds.TIMESTAMP: "timestampFormat",
    kinds.LOCAL_TIMESTAMP: "timestampNTZFormat",
}


class _Options:
    def __init__(self, session: SparkSession, relation: Java, settings: Mapping[str, str]) -> None:
        for name, value in {**_SETTINGS, **settings}.items():
            if str(session.conf.get(name, value)).lower() != value:
                raise NotNative(f"the engine does not honour {name}")
        self._left = {pair._1().lower(): pair._2() for pair in items(relation.options().toIndexedSeq())}
        if None in self._left.values():
            raise NotNative("an option of the source is null")

    def has(self, name: str) -> bool:
        return name.lower() in self._left

    def take(self, name: str, default: str) -> str:
        return self._left.pop(name.lower(), default)

    def flag(self, name: str) -> bool:
        if (value := self.take(name, "false").lower()) not in ("true", "false"):
            raise NotNative(f"the option {name} is neither true nor false")
        return value == "true"

    def require_all_taken(self) -> None:
        for name, value in self._left.items():
            if name not in _HARMLESS_OPTIONS and value.lower() != _DEFAULT_OPTIONS.get(name):
                raise NotNative(f"the engine does not honour the option {name}")


def parquet_rules(session: SparkSession, relation: Java, is_case_sensitive: bool) -> Rules:
    options = _Options(session, relation, _PARQUET_SETTINGS)
    modes = [
        options.take(f"{kind}RebaseMode", str(session.conf.get(f"spark.sql.parquet.{kind}RebaseModeInRead")))
        for kind in ("datetime", "int96")
    ]
    options.require_all_taken()
    return Rules(is_case_sensitive, *(mode == "CORRECTED" for mode in modes))


def csv_layout(session: SparkSession, relation: Java, names: list[str], types: Collection[kinds.Type]) -> Layout:
    """`names` are of all the fields of a line."""
    options = _Options(session, relation, _CSV_SETTINGS)
    corrupt = options.take("columnNameOfCorruptRecord", str(session.conf.get("spark.sql.columnNameOfCorruptRecord")))
    if corrupt.lower() in map(str.lower, names):
        raise NotNative("the engine does not fill a column with corrupt records")
    if (mode := options.take("mode", "PERMISSIVE").upper()) not in ("PERMISSIVE", "DROPMALFORMED", "FAILFAST"):
        raise NotNative(f"the engine does not know the mode {mode}")
    specials = {
        options.take("positiveInf", "Inf"): "inf",
        options.take("negativeInf", "-Inf"): "-inf",
        options.take("nanValue", "NaN"): "nan",
    }
    zone = options.take("timeZone", str(session.conf.get("spark.sql.session.timeZone")))
    readings = {}
    for type, name in _FORMAT_OPTIONS.items():
        pattern = options.take(name, "") if options.has(name) else None
        if type in types:
            readings[type] = with_zones(reading_of(type, pattern, zone))
            kernel_of(readings[type])  # which refuses a pattern or a zone that the engine lacks
    layout = Layout(_dialect(options), len(names), options.flag("header"), mode, specials, readings)
    options.require_all_taken()
    return layout


def _dialect(options: _Options) -> Dialect:
    separator = options.take("sep", options.take("delimiter", ",")).replace("\\t", "\t")
    quote, escape, comment = (
        options.take(name, default).strip("\0") for name, default in (("quote", '"'), ("escape", "\\"), ("comment", ""))
    )
    if len(separator) != 1 or not separator.isascii() or separator in "\0\r\n\\":
        raise NotNative("the engine takes only one ASCII character as the separator of CSV")
    marks = [x for x in (separator, *{quote, escape}, comment) if x]
    is_visible = all(len(x) == 1 and "!" <= x <= "~" for x in marks[1:])
    if not is_visible or len(set(marks)) < len(marks) or (quote and not escape):
        raise NotNative("the engine does not honour this choice of the options quote, escape and comment")
    trims = options.flag("ignoreLeadingWhiteSpace"), options.flag("ignoreTrailingWhiteSpace")
    return Dialect(separator, quote, escape, comment, *trims, options.take("nullValue", ""))
