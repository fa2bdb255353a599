"""What a report says, without a browser."""

import html
import json
import re
from pathlib import Path

from soundfold.commands.report import report


class Page:
    def __init__(self, folder, **options):
        self.source = Path(report(folder, **options)).read_text().partition("</main>")[0]
        self.titles = re.findall(r"<h2>(.*?)</h2>", self.source)

    def section(self, title):
        return self.source.partition(f"<h2>{title}</h2>")[2].partition("</section>")[0]

    def text(self, title):
        without_tags = re.sub(r"<script.*?</script>|<[^>]+>", " ", self.section(title), flags=re.DOTALL)
        return " ".join(html.unescape(without_tags).split())

    def figures(self, title):
        return list(map(json.loads, re.findall(r'application/json">(.*?)</script>', self.section(title))))
