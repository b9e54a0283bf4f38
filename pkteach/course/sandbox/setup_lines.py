"""Recognise lines that only configure the student's environment, such as Colab."""

import re

SETUP_CALLS = r"""
    os\.(chdir|system|makedirs|mkdir|listdir) | (subprocess|shutil)\.\w+ | check_call
    | [\w.]+\.(mount|flush_and_unmount|authenticate_user|switch_backend)
    | [\w.]+\.(savefig|to_csv|to_excel) | np\.save\w* | Path\([^()]*\)\.mkdir
    | sys\.path\.\w+ | sns\.set\w* | gdown\.download
    | files\.(upload|download) | (output|data_table)\.(enable|disable|no)_\w+
    | (matplotlib|mpl|[\w.]*style)\.use | set_matplotlib_formats | warnings\.\w+
    | (pip|piplite|micropip)\.\w+ | get_ipython\(\)\.(system|getoutput)
"""
SETUP_LINE = re.compile(
    rf"""(?x) \s* (
        $ | \# | ! | %(?!%?(time|timeit|prun|run)\b) | (pip|conda)\ install\b
        | import\ [\w.]+(\ as\ \w+)?\s*($|[,\#]) | from\ [\w.]+\ import\ [^;*]+$
        | (\w+\ ?=\ ?|print\()? (await\ )? ({SETUP_CALLS}) \(
        | (try|else|finally|(if|elif|except|for)\b.*):\s*$ | pass\s*$
        | with\ open\(.*['"]wb?['"].*:\s*$ | \w+\.write\(
    )"""
)


def is_setup_only(code: str) -> bool:
    r"""Return whether ``code`` only installs, imports, mounts, configures or saves a file.

    Args:
        code: A cell or a statement, with or without IPython's ``%`` and ``!`` lines.

    Returns:
        True if no line computes anything. Comments and empty lines compute nothing.

    Examples:
        >>> is_setup_only("%pip install pkteach\nfrom google.colab import drive\ndrive.mount('d')")
        True
        >>> is_setup_only("import math\nk = math.log(2) / 6")
        False
    """
    return all(SETUP_LINE.match(line) for line in code.splitlines())
