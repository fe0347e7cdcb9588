"""A program that prints the text of a PDF, page by page, until it has printed `line_count` lines."""

import sys

from pypdf import PdfReader


def print_lines(path: str, line_count: int) -> None:
    for page in PdfReader(path).pages:
        text = page.extract_text() + "\n"
        sys.stdout.buffer.write(text.encode(errors="replace"))
        if (line_count := line_count - text.count("\n")) <= 0:
            return


if __name__ == "__main__":
    print_lines(sys.argv[1], int(sys.argv[2]))
