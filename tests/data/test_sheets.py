"""Workbooks are streamed, and refused before they expand past a limit."""

import tracemalloc
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pytest

import pkteach as pk
from pkteach.course.roster import read_roster
from pkteach.data.sheets import Limits, iter_rows, open_sheets

ROWS = [("ID", "TIME", "CONC"), (1, 1, 80), (1, 2, 40.5), (2, 1, 70), (2, 2, 30)]
SHEET_PART = "xl/worksheets/sheet1.xml"


def save_workbook(path, rows=ROWS, **cells):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for coordinate, value in cells.items():
        workbook.active[coordinate] = value
    workbook.save(path / "table.xlsx")
    return path / "table.xlsx"


def insert_xml(path, part_name, marker, xml):
    with ZipFile(path) as archive:
        contents_by_member = {
            member_name: archive.read(member_name) for member_name in archive.namelist()
        }
    assert marker in contents_by_member[part_name]
    contents_by_member[part_name] = contents_by_member[part_name].replace(marker, xml + marker, 1)
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for member_name, content in contents_by_member.items():
            archive.writestr(member_name, content)


def assert_rejected_in_bounded_memory(read, path, message):
    tracemalloc.start()
    try:
        with pytest.raises(pk.InputError, match=message):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("read", [pk.read_data, read_roster])
def test_cell_outside_the_limits_is_named(tmp_path, read):
    path = save_workbook(tmp_path, XFD1048576="x")
    assert_rejected_in_bounded_memory(read, path, "cell XFD1048576 of the sheet 'Sheet'")


def test_distant_cell_inside_the_limits_adds_one_row_and_column(tmp_path):
    data = pk.read_data(save_workbook(tmp_path, ALL1048576="x"))
    assert (data.n_observations, len(data.unused_columns), data.set_aside["missing"]) == (4, 1, 1)


@pytest.mark.parametrize("read", [pk.read_data, read_roster])
@pytest.mark.parametrize(
    ("part_name", "marker", "element", "count", "message"),
    [
        (SHEET_PART, b"</sheetData>", b" ", 30_000_000, "bytes of unpacked XML"),
        (SHEET_PART, b"</row>", b"<c/>", 3_000_000, "XML tags"),
        ("xl/styles.xml", b"</cellXfs>", b"<xf/>", 3_000_000, "XML tags"),
    ],
)
def test_zip_bomb_is_rejected(tmp_path, read, part_name, marker, element, count, message):
    insert_xml(path := save_workbook(tmp_path), part_name, marker, element * count)
    assert_rejected_in_bounded_memory(read, path, message)


def test_shared_strings_are_counted_before_loading_and_at_each_reference(tmp_path):
    def add_shared_strings(xml):
        path = save_workbook(tmp_path)
        content_type = b"vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
        content_type_override = (
            b'<Override PartName="/xl/strings.xml" ContentType="application/%b"/>'
        )
        insert_xml(path, "[Content_Types].xml", b"<Override", content_type_override % content_type)
        namespace = b"http://schemas.openxmlformats.org/spreadsheetml/2006/main"
        with ZipFile(path, "a", ZIP_DEFLATED) as archive:
            archive.writestr("xl/strings.xml", b'<sst xmlns="%b">%b</sst>' % (namespace, xml))
        return path

    path = add_shared_strings(b"<si><t>a</t></si>" * 1_000_000)
    assert_rejected_in_bounded_memory(read_roster, path, "XML tags of strings")
    path = add_shared_strings(b"<si><t>%b</t></si>" % (b"a" * 30_000) * 20)
    insert_xml(path, SHEET_PART, b"</sheetData>", b'<row><c t="s"><v>9</v></c></row>' * 2_000)
    assert_rejected_in_bounded_memory(read_roster, path, "characters")


def test_rows_have_their_numbers_and_only_non_empty_cells(tmp_path):
    limits = Limits(max_bytes=10**6, max_rows=10, max_columns=5, max_cells=50)
    with open_sheets(save_workbook(tmp_path, [], B2=0, E2="a", A9=1.5), limits) as (sheet,):
        rows = {
            row_number: {column_index: cell.value for column_index, cell in cells.items()}
            for row_number, cells in iter_rows(sheet, limits)
        }
    assert rows == {2: {1: 0, 4: "a"}, 9: {0: 1.5}}


def test_sheet_cells_keep_quotes_and_tabs_and_comments_are_counted(tmp_path):
    rows = [
        ("#ID", *ROWS[0][1:], "Note"),
        ("# checked",),
        *((*data_row, '"a\tb') for data_row in ROWS[1:]),
    ]
    data = pk.read_data(save_workbook(tmp_path, rows))
    assert (data.n_observations, data.set_aside["comments"]) == (4, 1)
