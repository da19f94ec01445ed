"""Files as people save them: the same columns as the clean file, or a message with the cause."""

import gzip
import io
import zipfile
from datetime import datetime, time, timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from raphson.errors import DataError
from raphson.formula import learn
from raphson.tables import File, open_table

NAN = np.nan
CLEAN = "y,x,g\n1,1.5,b\n0,-2.25,a\n1,3,b\n"
FRAME = pd.DataFrame({"y": [1, 0, 1], "x": [1.5, -2.25, 3], "g": ["b", "a", "b"]})


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", wanted=("y", "x", "g"), **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_table(File(path, **options), wanted)

    return read


def assert_clean(table):
    assert table.names == ("y", "x", "g")
    assert_array_equal(table.column("y").values, [1, 0, 1])
    assert_array_equal(table.column("x").values, [1.5, -2.25, 3])
    assert table.column("g").levels == ("a", "b")
    assert_array_equal(table.column("g").codes, [1, 0, 1])


def workbook(**sheets):
    """The smallest xlsx file that holds these sheets, each a list of rows."""

    def cell(value):
        if isinstance(value, datetime):
            return f'<c s="1"><v>{(value - datetime(1899, 12, 30)) / timedelta(1)}</v></c>'
        if isinstance(value, timedelta):
            return f'<c s="2"><v>{value / timedelta(1)}</v></c>'
        if isinstance(value, time):
            return f'<c s="3"><v>{(value.hour + value.minute / 60) / 24}</v></c>'
        if str(value).startswith("#"):
            return f'<c t="e"><v>{value}</v></c>'
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        return f"<c><v>{value}</v></c>"

    stream, kinds = io.BytesIO(), "http://schemas.openxmlformats.org/officeDocument/2006"
    kinds += "/relationships"
    with zipfile.ZipFile(stream, "w") as archive:
        listed = links = ""
        for name, rows in sheets.items():
            listed += f'<sheet name="{name}" r:id="{name}"/>'
            links += f'<Relationship Id="{name}" Type="{kinds}/worksheet" '
            links += f'Target="worksheets/{name}.xml"/>'
            body = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            archive.writestr(
                f"xl/worksheets/{name}.xml", f"<worksheet><sheetData>{body}</sheetData></worksheet>"
            )
        archive.writestr(
            "xl/workbook.xml", f'<workbook xmlns:r="{kinds}"><sheets>{listed}</sheets></workbook>'
        )
        styles = "".join(f'<xf numFmtId="{code}"/>' for code in (0, 22, 46, 20))
        archive.writestr("xl/styles.xml", f"<styleSheet><cellXfs>{styles}</cellXfs></styleSheet>")
        archive.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        archive.writestr(
            "_rels/.rels",
            f'<Relationships><Relationship Id="book" Type="{kinds}/officeDocument" '
            'Target="xl/workbook.xml"/></Relationships>',
        )
    return stream.getvalue()


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in the header": CLEAN.replace("\n", ",\n", 1),
    "trailing separator in the rows": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "title": "Survey; wave 2, final\n\n" + CLEAN,
    "spreadsheet title": "Données,,\n,,\n" + CLEAN,
    "padding": CLEAN.replace(",", " , "),
    "padded quotes": 'y, "x", "g"\n1, "1.5", "b"\n0, "-2.25", "a"\n1, "3", "b"\n',
    "write.csv": '"","y","x","g"\n"1",1,1.5,"b"\n"2",0,-2.25,"a"\n"3",1,3,"b"\n',
    "write.table": '"y"\t"x"\t"g"\n"1"\t1\t1.5\t"b"\n"2"\t0\t-2.25\t"a"\n"3"\t1\t3\t"b"\n',
    "write.table's spaces": '"y" "x" "g"\n"1" 1 1.5 "b"\n"2" 0 -2.25 "a"\n"3" 1 3 "b"\n',
    "write.table without quotes": "y x g\n1 1 1.5 b\n2 0 -2.25 a\n3 1 3 b\n",
    "write.table with commas": "y,x,g\n1,1,1.5,b\n2,0,-2.25,a\n3,1,3,b\n",
    "currency": "y,x,g\n1,$1.50,b\n0,-$2.25,a\n1,$3.00,b\n",
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_differently_saved_file_reads_as_the_clean_one(read, content):
    assert_clean(read(content))


@pytest.mark.parametrize("name", [name for name in SAME if "write.table" in name])
def test_rs_row_names_are_known_when_the_formula_names_only_the_response(read, name):
    assert_clean(read(SAME[name], wanted=["y"]))


def test_a_title_that_is_the_name_of_the_response_is_not_the_header(read):
    assert_clean(read("y,,\n" + CLEAN, wanted=["y"]))
    assert_clean(read("Title\n" + CLEAN, wanted=[]))


def test_a_value_that_matches_a_wanted_name_is_not_the_header(read):
    assert read(CLEAN, wanted=["a"]).n_rows == 3


def test_a_comma_in_a_name_does_not_decide_the_separator(read):
    table = read("y;mass, kg;g\n1;1,5;a\n0;2;b\n1;3;b\n")

    assert_array_equal(table.column("mass, kg").values, [1.5, 2, 3])


def test_a_file_without_a_header_or_quoting(read):
    table = read('1\t"Hi, you\n0\tbye"\n', names=["y", "g"], quotes=False)

    assert table.column("g").levels == ('"Hi, you', 'bye"')
    assert table.locate(1) == "line 2"


def test_other_formats(read, monkeypatch):
    assert_clean(read(gzip.compress(CLEAN.encode()), "data.csv.gz"))
    assert_clean(read(FRAME.set_index(pd.Index([5, 3, 9])).to_parquet(), "data.parquet"))
    assert_clean(read(FRAME.to_json(orient="records", lines=True), "data.jsonl"))
    assert_clean(read(FRAME.to_parquet(), "data.bin", format="parquet"))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert_clean(open_table("-"))


def test_parquet_keeps_the_order_of_levels_that_pandas_declared(read):
    frame = pd.DataFrame({"g": pd.Categorical(["high", "low"], ["low", "high"])})

    assert read(frame.to_parquet(), "data.parquet").column("g").levels == ("low", "high")


def test_the_sheet_is_the_one_with_the_names_or_the_one_chosen(read):
    rows = [["Title"], list(FRAME), *FRAME.to_numpy().tolist()]
    assert_clean(read(workbook(notes=[["read me"]], data=rows), "book.xlsx"))

    twice = workbook(old=rows[:-1], new=rows)
    with pytest.raises(DataError, match=r"\['old', 'new'\].*--sheet"):
        read(twice, "book.xlsx")
    assert_clean(read(twice, "book.xlsx", sheet="new"))
    assert read(twice, "book.xlsx", sheet=1).locate(1) == "row 4 of sheet 'old'"
    with pytest.raises(DataError, match="no sheet 'newer'"):
        read(twice, "book.xlsx", sheet="newer")


def test_a_workbooks_dates_durations_and_times_are_days(read):
    rows = [
        ["x", "g", "y"],
        [datetime(1970, 3, 4), timedelta(hours=3), time(0)],
        [datetime(1970, 4, 3, 12), timedelta(hours=27), time(13, 30)],
    ]
    table = read(workbook(data=rows), "book.xlsx")

    assert table.column("x").kind == "date"
    assert_array_equal(table.column("x").values, [62, 92.5])
    assert_array_equal(table.column("g").values, [0.125, 1.125])
    assert_array_equal(table.column("y").values, [0, 0.5625])


def test_a_workbooks_error_cell_is_named_and_never_missing_or_a_level(read):
    rows = [["y", "x", "g"], [1, 1, "a"], [2, "#DIV/0!", "b"], [4, "#N/A", "#REF!"], [3, 2, "a"]]
    table = read(workbook(data=rows), "book.xlsx")

    with pytest.raises(DataError, match="'x' has '#DIV/0!' at row 3 of sheet 'data'"):
        learn("y ~ x", table)
    with pytest.raises(DataError, match=r'"g" has .* #REF! in row 4 of sheet'):
        learn("y ~ g", table)


@pytest.mark.parametrize("cells", [["2", "10"], ["2.0", "10.0"], ["2.5", "10.0"]])
def test_numeric_levels_are_named_as_the_file_writes_them(read, cells):
    table = read("y,k\n1,{}\n2,{}\n".format(*cells))

    assert learn("y ~ C(k)", table).spec.names[1] == f"C(k)[T.{cells[1]}]"


def test_a_glob_stacks_files_by_name_and_locates_their_rows(tmp_path):
    (tmp_path / "1.csv").write_text("y,x,g\n1,1.5,b\n")
    (tmp_path / "2.csv").write_text("g,y,x\na,0,-2.25\nb,1,3\n")
    table = open_table(tmp_path / "*.csv")

    assert_clean(table)
    assert table.locate(2) == f"line 3 of {tmp_path / '2.csv'}"
    (tmp_path / "3.csv").write_text("y,x\n1,2\n")
    with pytest.raises(DataError, match="has the column 'g'"):
        open_table(tmp_path / "*.csv")


@pytest.mark.parametrize("spelling", ["", "NA", "N/A", "NaN", "null", ".", "#N/A"])
def test_spellings_of_missing_among_numbers(read, spelling):
    assert_array_equal(read(f"x,y\n{spelling},1\n2,0\n").column("x").values, [NAN, 2])


def test_none_and_namibia_are_levels(read):
    table = read("y,x,g\nNone,NA,NA\nMild,ZA,F\nNA,BW,M\n")

    assert table.column("y").levels == ("Mild", "None")
    assert table.column("x").levels == ("BW", "NA", "ZA")
    assert table.column("g").levels == ("F", "M")
    assert read("g\nAA\nAG\nNA\n").column("g").levels == ("AA", "AG")


def test_a_no_break_space_makes_no_new_level(read):
    assert read("x,g\n1,New York\n2,New\xa0York\n").column("g").levels == ("New York",)


def test_stated_spellings_of_missing_replace_the_usual_ones(read):
    table = read("x,g\n-999,NA\n2,?\n?,EMEA\n", missing=["-999", "?"])

    assert_array_equal(table.column("x").values, [NAN, 2, NAN])
    assert table.column("g").levels == ("EMEA", "NA")


def test_rows_without_values_keep_their_place(read):
    assert_array_equal(read("x,y\n1,2\n,\n3,4\n").column("x").values, [1, NAN, 3])
    assert_array_equal(read("x\n1\n\n3\n").column("x").values, [1, NAN, 3])


def test_numbers_as_a_factor_are_in_numeric_order_but_codes_keep_their_zeros(read):
    table = read("x,g,y\n10,007,1\n9.0,012,2\n9,007,3+\n")

    assert table.labels("x").levels == (9, 10)
    assert table.labels("g").levels == ("007", "012")
    assert table.labels("y").levels == ("1", "2", "3+")


def test_true_and_false_in_any_case_are_boolean(read):
    column = read("y,x\nTRUE,1\nfalse,2\nTrue,3\n").column("y")

    assert (column.kind, column.values.tolist()) == ("boolean", [1, 0, 1])


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ('x,y\n"1,234",1\n"1,234.5",0\n', {}, [1234, 1234.5]),
        ('x,y\n"1,234",1\n"1,234,567",0\n', {}, [1234, 1234567]),
        ('x,y\n"1,234",1\n5,0\n', {"decimal": "."}, [1234, 5]),
        ('x,y\n"1,234",1\n5,0\n', {"decimal": ","}, [1.234, 5]),
        ("x,y\n1.234,1\n5,0\n", {}, [1.234, 5]),
        ("x;y\n1,234;1,5\n5;0\n", {}, [1.234, 5]),
        ("x;y\n1.234;1.5\n5;0\n", {}, [1.234, 5]),
        ("x;y\n1.234;1\n1.234,5;0\n", {}, [1234, 1234.5]),
        ("x;y\n1 234,5;1\n\u22121,5e2;0\n", {}, [1234.5, -150]),
        ("x,y\n1970-01-11,1\n1970-02-01T12:00:00,0\n", {}, [10, 31.5]),
        ("x,y\n03/01/1970,1\n13/01/1970,0\n", {}, [2, 12]),
        ("x,y\n01/03/1970,1\n01/13/1970,0\n", {}, [2, 12]),
        ("x,y\n03.01.1970,1\n01.02.1970,0\n", {}, [2, 31]),
        ("x,y\n03/01/1970,1\n01/02/1970,0\n", {"date_order": "mdy"}, [59, 1]),
        ('x,y\n3 Jan 1970,1\n"February 1, 1970",0\n', {}, [2, 31]),
    ],
)
def test_numbers_and_dates_that_can_be_read_only_one_way(read, content, options, expected):
    assert_array_equal(read(content, **options).column("x").values, expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,1\n\n#VALUE!,0\n3,1\n", "'x' has '#VALUE!' at line 4"),
        ('x,y\n1,"two\nlines"\n12 kg,0\n3,1\n', "'x' has '12 kg' at line 4"),
        ("x,y\nkg,cm\n1,2\n3,4\n", "units row or a second header row at line 2"),
        ("x,y\n1,2\nx,y\n3,4\n", "line 3.*header seems to be repeated"),
        ("k,x\na,1\nb,2\nTotal,3\n", "totals at line 4"),
        ("x,y\na,1\nb,2\nTotal,3\n", "data.csv: There seems to be a row of totals at line 4"),
        ("x,y\n1,2\n3,4,5\n", "ragged: line 3 has 3 fields"),
        ("x,y\n1,2\n3\n", "ragged: line 3 has 1 field "),
        ("x,y\n1,2,5\n2,3,5\n3,1,5\n", "ragged: line 2"),
        ("g,x\na,2,5\nb,3,5\nc,1,5\n", "ragged: line 2"),
        ('x,g\n1,a\n2,"b\n3,c\n', "line 3 has a quotation mark"),
        ("x,y,x \n1,2,3\n", "Duplicate column name 'x': columns 1 and 3"),
        ("", "empty"),
        ("\n,,\n", "empty"),
        ('x,y\n5,1.5\n"1,234",0\n', "'1,234' at line 3, which is ambiguous.*--decimal"),
        ("x;y\n5;1,5\n1.234;0\n", "'1.234' at line 3, which is ambiguous"),
        ("x;y\n1,5;1\n1.5;0\n", "mixes decimal marks"),
        ("x,y\n03/04/2020,1\n", "'03/04/2020' at line 2, which is ambiguous.*--date-order"),
        ("x,y\n13/04/2020,1\n04/13/2020,0\n", "line 3, which is not a date"),
        ("x,y\n2020-01-01,1\n2020-13-01,0\n", "line 3, which is not a date"),
        ("x,g\n1,é\n".encode("cp1252"), "not UTF-8 text: line 2.*--encoding"),
        (CLEAN.encode("utf-16-le"), "not UTF-8.*--encoding"),
    ],
)
def test_what_cannot_be_read_safely_is_refused_with_its_place(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content).column("x")


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.jsonl", "a.csv.gz"])
def test_a_file_that_is_not_what_its_name_says_is_refused(read, name):
    with pytest.raises(DataError, match=name):
        read(CLEAN, name)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_stated_encoding_is_used(read, encoding):
    table = read("x,région\n1,été\n".encode(encoding), encoding=encoding)

    assert table.column("région").levels == ("été",)


def test_the_last_of_a_million_rows_counts_as_much_as_the_first(read):
    table = read("x,y\n" + "1000,2000\n" * 10**6 + "1.6,<5\n")

    assert table.column("x").values[-1] == 1.6
    with pytest.raises(DataError, match="'<5' at line 1000002"):
        table.column("y")
