"""Work that ran correctly for its student gets its points, or is flagged for review."""

import base64
import io
import json

import pytest
from PIL import Image

from benchmarks import grading
from pkteach.course.grading.answers import read_answers
from pkteach.course.master import load_masters
from pkteach.questions.outline import get_grade_id
from tests.course.kit import Classroom, Paper

pytestmark = pytest.mark.xdist_group("course-rerun")
SETUP_LINES = [
    "%pip install -q pkteach",
    "!pip install pkteach",
    "!{sys.executable} -m pip install pkteach",
    "%conda install numpy",
    "from subprocess import check_call\nfor p in 'ab':\n    check_call(['pip', '--version'])",
    "import os\nprint(os.listdir('/content/drive/MyDrive'))",
    "import matplotlib.pyplot as plt\nplt.style.use('seaborn-whitegrid')",
    "%load_ext autoreload\n%autoreload 2",
    "%pylab",
    "%matplotlib widget",
    "%load_ext lab_black\n%autoreload 2",
    "%config InlineBackend.figure_format = 'svg'",
    "from google.colab import drive\ndrive.mount('/content/drive')\n%cd /content/drive/MyDrive",
    "import google.colab.drive as gdrive\ngdrive.mount('/content/drive', force_remount=True)",
    "from google.colab import files\nuploaded = files.upload()",
    "import os\nos.chdir('/content/drive/MyDrive')",
    "import piplite\nawait piplite.install('pkteach')",
    "import subprocess, sys\nsubprocess.check_call([sys.executable, '-m', 'pip', '--version'])",
    "try:\n    import google.colab\nexcept ImportError:\n    pass",
    "if True:\n    from google.colab import output\n    output.enable_custom_widget_manager()",
    "from google.colab import files\nuploaded = files.upload()\nfor name in uploaded.keys():\n"
    "    print('{} has {} bytes'.format(name, len(uploaded[name])))",
    "import os\nfrom google.colab import userdata\nos.environ['KEY'] = userdata.get('KEY')",
    "from google.auth import default\ncredentials, _ = default()",
    "from google.colab import output, runtime\noutput.clear()\nruntime.unassign()",
    "from google.colab import files as f\nf.download('plot.png')",
    "gpu = !nvidia-smi\ngpu = ' '.join(gpu)\nif gpu.find('failed') >= 0:\n    print(gpu)",
    "with open('/content/drive/My Drive/a.txt', 'w') as f:\n    f.write('Hello')",
    "import shutil\nshutil.copy('/content/a.ipynb', '/content/drive/MyDrive')",
    "from pathlib import Path\nPath('/content/drive/pk').mkdir(parents=True)",
    "kept = np.ones(2)\nnp.save('/content/drive/MyDrive/kept', kept)",
    "import not_installed as unused\nfrom not_installed.either import this",
    "import not_installed as sns\nsns.set_theme()",
    "%load_ext google.colab.data_table\n%ls /content\n%pwd",
]
WRONG_ANSWERS = {
    "steps": "steps = 2"
}  # which loses 3 points, so that any difference would be flagged
COLAB_BADGE = (
    '<a href="https://colab.research.google.com/github/a/b/blob/main/quiz.ipynb" target="_parent">'
    '<img src="https://colab.research.google.com/assets/colab-badge.svg" alt="Open In Colab"/></a>'
)
PLOT_CODE = "import matplotlib.pyplot as plt\nplt.plot([1, 2]);"


def make_png(colour):
    file = io.BytesIO()
    Image.new("RGB", (3, 3), colour).save(file, "png")
    return file.getvalue()


def set_saved_outputs(paper, name, *outputs):
    paper[name].update(execution_count=1, outputs=list(outputs))
    return paper


def make_stream_output(text):
    return {"output_type": "stream", "name": "stdout", "text": text}


def make_error_output(name, message):
    return {"output_type": "error", "ename": name, "evalue": message, "traceback": []}


def add_jupyterlite_metadata(paper):
    kernelspec = {"name": "python", "display_name": "Python (Pyodide)", "language": "python"}
    paper.notebook["metadata"] = {"kernelspec": kernelspec, "language_info": {"version": "3.8"}}
    paper.add_cell(
        "# Installs the package, in Colab or a browser.\n%pip install pkteach", after="title"
    )
    return paper.edit_all_cells(lambda cell: cell["metadata"].update(trusted=True))


# name: (submission factory, autograded score, state, part of the note)
QUIZ_CASES = {
    f"setup-{number}": (
        lambda p, x=lines: p(rate=f"{x}\nrate = 0.12", **WRONG_ANSWERS),
        7,
        "graded",
        "",
    )
    for number, lines in enumerate(SETUP_LINES)
} | {
    "setup-cell": (
        lambda p: p(imports="!pip install x\nimport numpy as np", **WRONG_ANSWERS),
        7,
        "graded",
        "",
    ),
    "setup-import": (
        lambda p: p(imports="import numpy as np\nimport math", rate="rate = math.sqrt(0.0144)"),
        *(10, "graded", ""),
    ),
    "captured": (lambda p: p(rate="%%capture\n!pip install x\nrate = 0.12"), 10, "graded", ""),
    "bash": (
        lambda p: p(**WRONG_ANSWERS).add_cell("%%bash\npip install x", after="title"),
        7,
        "graded",
        "",
    ),
    "timed": (
        lambda p: p(rate="def f(a):\n    b = %time a\n    return b\nrate = f(0.12)"),
        10,
        "graded",
        "",
    ),
    "jupyterlite": (lambda p: add_jupyterlite_metadata(p(**WRONG_ANSWERS)), 7, "graded", ""),
    "uses-colab": (
        lambda p: p(rate="from google.colab import userdata\nrate = userdata.get('rate')"),
        *(8, "needs attention", "not installed"),
    ),
    "uses-a-constant": (
        lambda p: p(rate="from mine import k\nrate = 2 * k"),
        *(8, "needs attention", "not installed"),
    ),
    "imports-the-answer": (
        lambda p: p(rate="from mine import rate"),
        *(8, "needs attention", "not installed"),
    ),
    "imports-over-the-answer": (
        lambda p: p(rate="rate = 0\nfrom mine import rate"),
        *(8, "needs attention", "not installed"),
    ),
    "colab-changes-a-list": (
        lambda p: p(rate="from google.colab import f\nx = [0]\nx.append(f())\nrate = x[-1]"),
        *(8, "needs attention", "cell rate"),
    ),
    "before-set-up": (
        lambda p: p(
            imports="import sys; COLAB = 'google.colab' in sys.modules\nimport numpy as np",
            **WRONG_ANSWERS,
        ),
        *(7, "graded", ""),
    ),
    "after-set-up": (
        lambda p: p(
            imports="import numpy as np\nnp.set_printoptions(precision=3)", **WRONG_ANSWERS
        ),
        *(7, "graded", ""),
    ),
    "around-set-up": (
        lambda p: p(imports="k = 1\nimport numpy as np\nk = 2", **WRONG_ANSWERS),
        *(7, "graded", ""),
    ),
    "badge": (
        lambda p: p(rate="# YOUR ANSWER HERE").add_cell(
            COLAB_BADGE, after="title", kind="markdown"
        ),
        *(8, "graded", ""),
    ),
    "numpy-1-alias": (lambda p: p(rate="rate = np.float_(0.12)"), 8, "needs attention", "version"),
    "numpy-1-function": (
        lambda p: p(rate="rate = np.trapz([0.12, 0.12])"),
        *(8, "needs attention", "version"),
    ),
    "numpy-1-import": (
        lambda p: p(rate="from numpy import trapz\nrate = trapz([0.12, 0.12])"),
        *(8, "needs attention", "not installed"),
    ),
    "numpy-1-other": (
        lambda p: p(rate="rate = np.array([0, 0.12]).ptp()"),
        8,
        "needs attention",
        "version",
    ),
    "newer-python": (
        lambda p: set_saved_outputs(p(rate="rate = 0.12 $"), "rate"),
        8,
        "needs attention",
        "did not see",
    ),
    "lost-cell": (
        lambda p: set_saved_outputs(p(rate="rate = k"), "rate"),
        8,
        "needs attention",
        "did not see",
    ),
    "saw-the-error": (
        lambda p: set_saved_outputs(
            p(rate="import nope"),
            "rate",
            make_error_output("ModuleNotFoundError", "No module named 'nope'"),
        ),
        *(8, "graded", ""),
    ),
    "saw-it-pass": (
        lambda p: set_saved_outputs(
            p(rate="import os\nrate = 0.12 * os.path.exists('mine')"), "test_rate"
        ),
        *(8, "needs attention", "did not see"),
    ),
    "hidden-part-fails": (
        lambda p: set_saved_outputs(p(half="half_life = lambda k: 1"), "test_half"),
        *(7, "graded", ""),
    ),
    "trouble-afterwards": (
        lambda p: p(rate="rate = 1").add_cell("open('mine.csv')", after="steps"),
        *(8, "graded", ""),
    ),
    "in-the-check": (
        lambda p: p(
            rate="# YOUR ANSWER HERE", test_rate="rate = 0.12\n" + p()["test_rate"]["source"][0]
        ),
        *(10, "graded", ""),
    ),
    "below-the-check": (
        lambda p: p(rate="# YOUR ANSWER HERE").add_cell("rate = 0.12", after="test_rate"),
        *(8, "needs attention", "may hold it"),
    ),
    "comment": (lambda p: p().add_cell("# Because.", after="why"), 10, "unmarked", ""),
    "comment-elsewhere": (
        lambda p: p().add_cell("# It is first order.", after="title"),
        10,
        "unmarked",
        "",
    ),
    "comment-in-check": (lambda p: p(test_steps="steps\n# It is first order."), 10, "unmarked", ""),
    "comment-in-answer": (lambda p: p(steps="steps = 4  # It is first order."), 10, "unmarked", ""),
    "printed": (
        lambda p: p().add_cell("print('It is first order.')", after="rate"),
        10,
        "unmarked",
        "",
    ),
    "raw": (lambda p: p().add_cell("Because.", after="rate", kind="raw"), 10, "unmarked", ""),
    "scratch": (lambda p: p().add_cell("rate * 2", after="rate"), 10, "graded", ""),
}


@pytest.fixture(scope="module")
def quiz_rows(new_classroom):
    course_kit = new_classroom()
    course_kit.submit_papers(
        {
            name: make_submission(course_kit.make_paper)
            for name, (make_submission, *_) in QUIZ_CASES.items()
        }
    )
    assert course_kit.run_command("grade", "quiz") == 0
    return course_kit.export_grades()


@pytest.mark.parametrize("name", QUIZ_CASES)
def test_quiz_submission_gets_expected_score_and_status(quiz_rows, name):
    (_, score, state, note), row = QUIZ_CASES[name], quiz_rows[name]
    assert (float(row["autograded"]), row["status"]) == (score, state), row
    assert note in row["note"]


RED_IMAGE_OUTPUT = {
    "output_type": "display_data",
    "data": {"image/png": base64.b64encode(make_png("red")).decode()},
}
INPUT_RECORDING_ANSWER = """import numpy as np
seen = []
def summarise(y):
    seen.append(len(y))
    return np.var(y[:, 1] - y[:, 0], ddof=1), np.var(y[:, 0], ddof=1)"""
RICH_OUTPUT_CODE = """import pandas as pd
from IPython.display import Markdown, Math
display(Markdown(r'**Mean** $0.1\\,h$'), Math('x^2'))
pd.DataFrame({'share': [0.4567]}).style.format('{:.1%}')"""
MOMENTS_CASES = {
    "colab": lambda p: p(student_id="from google.colab import drive\nstudent_id = 'colab'"),
    "in-the-check": lambda p: p(
        sigma2="sigma2 = ...", test_sigma2='work.check("sigma2")\nsigma2 = 0.12'
    ),
    "imported": lambda p: p(sigma2="from mine import sigma2"),
    "saw-it-right": lambda p: set_saved_outputs(
        p(sigma2="sigma2 = 1"), "test_sigma2", make_stream_output("sigma2 is right.\n")
    ),
    "saw-examples": lambda p: set_saved_outputs(
        p(summarise="summarise = lambda y: (3.25, 1.0)"),
        *("test_summarise", make_stream_output("summarise is right on the examples.\n")),
    ),
    "old-function": lambda p: p(summarise="summarise = lambda y: np.msort(y)", plot=PLOT_CODE),
    "widget": lambda p: p(plot=f"%matplotlib widget\n{PLOT_CODE}"),
    "tk": lambda p: p(plot=f"import matplotlib\nmatplotlib.use('TkAgg')\n{PLOT_CODE}\nplt.show()"),
    "agg": lambda p: p(
        plot=f"import matplotlib.pyplot as plt\nplt.switch_backend('agg')\n{PLOT_CODE}"
    ),
    "slow": lambda p: set_saved_outputs(
        p(plot=f"import time\ntime.sleep(60)\n{PLOT_CODE}"), "plot", RED_IMAGE_OUTPUT
    ),
    "package": lambda p: set_saved_outputs(
        p(plot=f"import nope\nnope.plot()\n{PLOT_CODE}"), "plot", RED_IMAGE_OUTPUT
    ),
    "package-unsaved": lambda p: p(plot="import nope\nnope.plot()"),
    "rich": lambda p: p(plot=RICH_OUTPUT_CODE),
    "pasted": lambda p: p(plot="x = 1").add_cell(
        f"![](data:image/png;base64,{RED_IMAGE_OUTPUT['data']['image/png']})",
        after="plot",
        kind="markdown",
    ),
    "below": lambda p: p(plot="x = 1").add_cell(PLOT_CODE, after="plot"),
    "spy": lambda p: p(summarise=INPUT_RECORDING_ANSWER, plot=f"print('saw', seen)\n{PLOT_CODE}"),
}


@pytest.fixture(scope="module")
def moments_course(tmp_path_factory):
    moments_course = Classroom(
        grading.make_course_with_submissions(tmp_path_factory.mktemp("rerun"), 1).root
    )
    model_notebook = json.loads(
        moments_course.read_student_file("submitted", "student-000", "moments.ipynb")
    )

    def make_submission_factory(name):
        return lambda **cells: Paper(
            model_notebook, **{"student_id": f"student_id = {name!r}"} | cells
        )

    moments_course.submit_papers(
        {
            name: make_submission(make_submission_factory(name))
            for name, make_submission in MOMENTS_CASES.items()
        },
        "moments",
    )
    assert moments_course.run_command("grade", "moments", "--timeout", 8) == 0
    moments_course.rows = moments_course.export_grades("moments")
    with moments_course.course.open_gradebook() as gradebook:
        (moments_course.master,) = load_masters(moments_course.course, gradebook, "moments")
    return moments_course


def test_only_differences_that_may_cost_points_are_flagged(moments_course):
    notes = {name: row["note"] for name, row in moments_course.rows.items() if row["note"]}
    assert notes.keys() == {"imported", "saw-it-right", "old-function", "package-unsaved"}, notes
    full_score = float(moments_course.rows["student-000"]["autograded"])
    students_losing_points = {
        name for name, row in moments_course.rows.items() if float(row["autograded"]) < full_score
    }
    assert students_losing_points == {"imported", "saw-it-right", "saw-examples", "old-function"}


@pytest.mark.parametrize("name", ["widget", "tk", "agg", "below", "slow", "package"])
def test_marker_and_student_see_same_plot(moments_course, name):
    answer = read_answers(moments_course.master, name)["plot"]
    (picture,) = answer.pictures
    was_saved = name in ("slow", "package")
    assert (picture == make_png("red"), "student saved" in answer.text) == (was_saved, was_saved)
    assert "Error" not in answer.text
    page = moments_course.read_student_file("feedback", name, "moments.html")
    assert base64.b64encode(picture).decode() in page


def test_pasted_plot_is_included_in_answer(moments_course):
    assert read_answers(moments_course.master, "pasted")["plot"].pictures == [make_png("red")]


def test_plot_digest_changes_only_with_plot(moments_course):
    def compute_plot_digest(**cells):
        model_notebook = json.loads(
            moments_course.read_student_file("submitted", "student-000", "moments.ipynb")
        )
        moments_course.submit_papers(
            {"again": Paper(model_notebook, student_id="student_id = 'again'", **cells)}, "moments"
        )
        assert moments_course.run_command("grade", "moments") == 0
        return read_answers(moments_course.master, "again")["plot"].digest

    original_digest = compute_plot_digest()
    assert compute_plot_digest(sigma2="sigma2 = 1") == original_digest
    assert compute_plot_digest(summarise="summarise = lambda y: (y.var(), 1)") != original_digest


def test_markdown_and_tables_are_rendered_for_marker(moments_course):
    text = read_answers(moments_course.master, "rich")["plot"].text
    assert "**Mean**" in text
    assert "45.7%" in text
    notebook = moments_course.read_student_file("autograded", "rich", "moments.ipynb")
    for document in (
        notebook,
        moments_course.read_student_file("feedback", "rich", "moments.html"),
    ):
        assert "<strong>Mean</strong>" in document
        assert "<td>45.7%</td>" in document
        assert "Styler" not in document
        assert "Markdown object" not in document


def test_marked_output_excludes_hidden_inputs(moments_course):
    assert "saw []" in moments_course.read_student_file("feedback", "spy", "moments.html")


def test_feedback_uses_notebook_question_labels(moments_course):
    page = moments_course.read_student_file("feedback", "saw-it-right", "moments.html")
    assert "<strong>1a: 0 of 2.</strong>" in page
    assert "<strong>1c, in words: not marked yet.</strong>" in page
    assert not [
        grade_id
        for grade_id in map(get_grade_id, moments_course.master.source.cells)
        if grade_id.startswith("test_") and grade_id in page
    ]
