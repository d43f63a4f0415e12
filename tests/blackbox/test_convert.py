"""HTML and encodings, given straight to the helper that converts them."""
import subprocess

import pytest

from harness import BUILD, PATIENCE


def convert(page, content_type="text/html"):
    done = subprocess.run([BUILD / "stile-convert", "html"], input=page.encode() if isinstance(page, str) else page,
                          env={"CONTENT_TYPE": content_type, "DOCUMENT_URL": "https://h.test/a/b.html?q=1#top"},
                          capture_output=True, timeout=PATIENCE, check=True)
    return done.stdout.decode().removesuffix("\n"), done.stderr.decode()


@pytest.mark.parametrize("page, markdown", [
    ("<title>A &amp; b</title><h2>c <i>d</i><a href=#d>¶</a></h2>e", "# A & b\n\n## c *d*\n\ne"),
    ("<title>Same</title><h1>Same</h1>", "# Same"),
    ("<style>a{}</style>a<script>'<p>'</script><!-- c --><template>t</template><p hidden>h</p>b", "ab"),
    ("<p>a\n  b&nbsp;c<br>d<p>e<hr>f", "a b c\nd\n\ne\n\n---\n\nf"),
    ("a<b> b </b>c<b></b> <del>d</del> 2<sup>8</sup>", "a **b** c ~~d~~ 2<sup>8</sup>"),
    ("10<sub>2</sub> <math><mfrac><mn>1</mn><mn>2</mn></mfrac></math>", "10<sub>2</sub> $1 2$"),
    ("<math alttext=2^3><mn>2</mn></math>, <math><mi>x</mi><annotation encoding=application/x-tex>\\bar x</math>",
     "$2^3$, $\\bar x$"),
    ("<frameset><frame src=c><frame src=/d><noframes><p>no</noframes>",
     "A frame shows <https://h.test/a/c>\nA frame shows <https://h.test/d>"),
    ("<b><p>a<p>b", "a\n\nb"),
    ("<p># a<p>&gt; b", "\\# a\n\n\\> b"),
    ("<ol start=9><li>a<ul><li>b<li></ul><li><p>c<p>d</ol>e", "9. a\n   - b\n10. c\n\n    d\n\ne"),
    ("<ol reversed><li>a<li><input type=checkbox checked>b</ol>", "2. a\n1. [x] b"),
    ("<blockquote><p>a<ul><li>b</ul></blockquote>c", "> a\n>\n> - b\n\nc"),
    ("<dl><dt>a<dd>b</dl>", "a\n: b"),
    ("<pre><code class=language-c> a\n\n<b>```</b>&lt;\n</code></pre>", "````c\n a\n\n```<\n````"),
    ("<code>a`b</code> <code>*c*</code>", "`` a`b `` `*c*`"),
    ("<a href='../c d'>[a]</a>", "[\\[a\\]](https://h.test/c%20d)"),
    ("<a href=#f>a</a> <a href=?r>b</a>", "[a](https://h.test/a/b.html?q=1#f) [b](https://h.test/a/b.html?r)"),
    ("<base href=//o.test/d/><a href=e(1)><h3>a</h3>b</a>", "[a b](https://o.test/d/e%281%29)"),
    ("<a href=' java\nscript:x'>a</a> <a href=mailto:a@h.test>b</a>", "a [b](mailto:a@h.test)"),
    ("<img src=i alt=a><img src=j> <img src=data:x alt=b>", "![a](https://h.test/a/i) b"),
    ("<meta http-equiv=Refresh content='0; URL=/n'>", "This page forwards to <https://h.test/n>"),
    ("<table><caption>c</caption><tr><th>a<th>b<tr><td rowspan=2>1|<td>2<br>3<tr><td>4<td>5<tr><td colspan=2>6<td>7",
     "c\n\n| a | b | |\n| --- | --- | --- |\n| 1\\| | 2<br>3 |\n| | 4 | 5 |\n| 6 | | 7 |"),
    ("<table><tr><td>a<td>b", "| | |\n| --- | --- |\n| a | b |"),
    ("<table><tr><td>menu<td><h1>a</h1><pre>b</pre></table>", "menu\n\n# a\n\n```\nb\n```"),
])
def test_markdown(page, markdown):
    assert convert(page) == (markdown, "")


@pytest.mark.parametrize("page, content_type, text, guessed", [
    ("\ufeffé".encode("utf-16-le"), "text/html; charset=koi8-r", "é", False),
    ("\ufeff<meta charset=koi8-r>é".encode(), "text/html", "é", False),
    ("<p>é".encode("utf-16-be"), "text/html; charset=unicodefffe", "é", False),
    ("<meta charset=utf-8>Мир".encode("koi8-r"), 'text/html; Charset="KOI8-R"', "Мир", False),
    ("<!-- <meta charset=big5> --><META CHARSET='Shift_JIS'>日本①".encode("cp932"), "text/html", "日本①", False),
    ('<meta http-equiv=content-type content="text/html; charset=gb2312">中'.encode("gbk"), "text/html", "中", False),
    ('<?xml version="1.0" encoding="iso-8859-2"?>ł'.encode("iso-8859-2"), "text/html; charset=none", "ł", False),
    ("<meta charset=utf-16>é".encode(), "text/html", "é", False),
    ("€".encode("cp1252"), "text/html; charset=iso-8859-1", "€", False),
    ("é".encode(), "text/html; charset=iso-8859-1", "Ã©", False),
    ("Привет, мир".encode("cp1251"), "text/html; charset=x-cp1251", "Привет, мир", False),
    ("Съешь же ещё этих мягких французских булок".encode("koi8-r"), "text/html",
     "Съешь же ещё этих мягких французских булок", True),
    ("똠".encode("cp949"), "text/html; charset=ks_c_5601-1987", "똠", False),
    ("<meta charset=euc-jp>日".encode("euc_jp") + b"\xad\xa1", "text/html", "日①", False),
    ("<meta charset=utf-7>C++ é".encode(), "text/html", "C++ é", False),
    ("<meta name=about content='charset=koi8-r'><script>'<meta charset=big5>'</script>é".encode(), "text/html", "é",
     False),
    ("café".encode("cp1252"), "text/html", "café", True),
    ("éé".encode() + b"\xff", "text/html; charset=utf-8", "éé\ufffd", True),
])
def test_encodings(page, content_type, text, guessed):
    markdown, notes = convert(page, content_type)
    assert (markdown, bool(notes)) == (text, guessed)


@pytest.mark.parametrize("start, content_type", [("", "application/xhtml+xml"), ("<?xml version='1.0'?>", "text/html")])
def test_xhtml_has_empty_elements_and_cdata(start, content_type):
    page = "<html><head><script src='a>b'/></head><body><!-- <![CDATA[ -->a<b/>b<br/><![CDATA[<i>&amp;]]></body></html>"
    assert convert(start + page, content_type) == ("ab\n<i>&amp;", "")


@pytest.mark.parametrize("opening", ["<div>", "<b>", "<ul><li>", "<table><tr><td>", "<blockquote>", "<my-element>"])
def test_deep_nesting_keeps_the_text(opening):
    markdown, notes = convert(opening * 100000 + "deep")
    assert "deep" in markdown and len(markdown) < 100 and "nested" in notes
