package chart

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"flag"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

type entry struct {
	tar.Header
	Text string
}

func file(name, text string) entry {
	return entry{tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: 0o640, Uid: 7, Uname: "builder", ModTime: time.Unix(1700000000, 0)}, text}
}

// entriesOf returns the files of a chart in testdata.
func entriesOf(t *testing.T, name string) (entries []entry) {
	t.Helper()
	root := os.DirFS("testdata")
	must(t, fs.WalkDir(root, name, func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		data, err := fs.ReadFile(root, path)
		entries = append(entries, file(path, string(data)))
		return err
	}))
	return entries
}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pack(t rapid.TB, entries ...entry) []byte {
	t.Helper()
	var out bytes.Buffer
	zipper := gzip.NewWriter(&out)
	w := tar.NewWriter(zipper)
	for _, e := range entries {
		e.Size = int64(len(e.Text))
		must(t, w.WriteHeader(&e.Header))
		_, err := io.WriteString(w, e.Text)
		must(t, err)
	}
	must(t, errors.Join(w.Close(), zipper.Close()))
	return out.Bytes()
}

// unpack reads an archive with the standard library alone.
func unpack(t rapid.TB, archive []byte) (entries []entry) {
	t.Helper()
	zipped, err := gzip.NewReader(bytes.NewReader(archive))
	must(t, err)
	stream, err := io.ReadAll(zipped)
	must(t, err)
	for r := tar.NewReader(bytes.NewReader(stream)); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return entries
		}
		must(t, err)
		text, err := io.ReadAll(r)
		must(t, err)
		entries = append(entries, entry{*header, string(text)})
	}
}

func TestOpenRefusesWhatIsNotPlainlyOneChart(t *testing.T) {
	description := file("c/Chart.yaml", "name: c\nversion: 1.0.0\n")
	good := pack(t, description, file("c/values.yaml", strings.Repeat("x", 2000)))
	stream, err := inflate(good)
	must(t, err)
	directory, err := inflate(pack(t, entry{Header: tar.Header{Name: "c/", Typeflag: tar.TypeDir}}))
	must(t, err)
	flipped := slices.Clone(good)
	flipped[len(flipped)-6] ^= 1
	for name, c := range map[string]struct {
		file []byte
		want string
	}{
		"text":                           {[]byte("name: c"), "not a gzip archive"},
		"truncated":                      {good[:len(good)/2], "damaged"},
		"a wrong checksum":               {flipped, "damaged"},
		"trailing bytes":                 {append(slices.Clone(good), "and something more"...), "damaged"},
		"a truncated member":             {store(stream[:2000]), `ends within member "c/values.yaml"`},
		"too much content":               {pack(t, description, file("c/zeros", string(make([]byte, maxContent)))), "over the limit of 32 MiB"},
		"no Chart.yaml":                  {pack(t, file("c/charts/d/Chart.yaml", description.Text)), "no Chart.yaml"},
		"no version":                     {pack(t, file("c/Chart.yaml", "name: c")), "a name and a version"},
		"a link":                         {pack(t, description, entry{Header: tar.Header{Name: "c/l", Typeflag: tar.TypeSymlink, Linkname: "x"}}), "not a regular file"},
		"a second gzip stream":           {slices.Concat(good, good), "data after its end"},
		"a file with a directory's mode": {pack(t, description, entry{Header: tar.Header{Name: "c/d", Mode: 0o40755}}), "not a regular file"},
		"a directory with content":       {store(slices.Concat(resized(directory[:tarBlock], tarBlock), stream)), "not a regular file"},
		"a global path":                  {pack(t, global("path"), description), "global header"},
		"a path twice":                   {pack(t, description, description), "twice"},
		"a second root":                  {pack(t, description, file("d/Chart.yaml", "")), "not a plain path"},
		"a dotted path":                  {pack(t, description, file("c/x/../Chart.yaml", "")), "not a plain path"},
		"a backslash":                    {pack(t, description, file(`c/x\Chart.yaml`, "")), "not a plain path"},
		"an absolute path":               {pack(t, file("/c/Chart.yaml", "")), "not a plain path"},
	} {
		if _, err := Open(c.file); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func global(key string) entry {
	return entry{Header: tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{key: "c/other"}}}
}

func TestOpenTakesWhatGitArchiveWrites(t *testing.T) {
	stream, err := inflate(pack(t, global("comment"), entry{Header: tar.Header{Name: "c/", Typeflag: tar.TypeDir}}, file("c/Chart.yaml", "{name: c, version: 1.0.0}")))
	must(t, err)
	_, err = Open(store(append(stream, make([]byte, 10*tarBlock)...)))
	must(t, err)
}

func TestStoredFilesAreGzipAtEveryBlockBoundary(t *testing.T) {
	for _, size := range []int{0, 1, 65534, 65535, 65536, 2 * 65535, 2*65535 + 1} {
		data := bytes.Repeat([]byte("0123456"), size)[:size]
		if got, err := inflate(store(data)); err != nil || !bytes.Equal(got, data) {
			t.Errorf("%d bytes came back as %d: %v", size, len(got), err)
		}
	}
}

// Pins contain digests of these bytes, so they may never change.
func TestTheStoredFormIsFixed(t *testing.T) {
	const want = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff" + "\x01\x09\x00\xf6\xff123456789" + "\x26\x39\xf4\xcb\x09\x00\x00\x00"
	if got := store([]byte("123456789")); string(got) != want {
		t.Errorf("got %q", got)
	}
}

func TestReplacingAMemberKeepsAllElse(t *testing.T) {
	must(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.Map(rapid.OneOf(rapid.IntRange(0, 1100), rapid.SampledFrom([]int{511, 512, 513})), func(n int) string { return strings.Repeat("x", n) })
		entries := []entry{file("c/Chart.yaml", "{name: c, version: 1.0.0}")}
		for _, name := range []string{"c/a", "c/" + strings.Repeat("long", 40), "c/ü"} {
			e := file(name, text.Draw(t, "text"))
			e.Format = rapid.SampledFrom([]tar.Format{tar.FormatPAX, tar.FormatGNU}).Draw(t, "format")
			entries = append(entries, e)
		}
		source, i, replacement := pack(t, entries...), rapid.IntRange(1, 3).Draw(t, "member"), text.Draw(t, "replacement")
		a, err := Open(source)
		must(t, err)
		derived, err := a.withFiles(map[string]string{a.members[i].path: replacement})
		must(t, err)
		want := unpack(t, source)
		want[i].Text, want[i].Size = replacement, int64(len(replacement))
		sameEntries(t, want, unpack(t, store(derived.tar)))
	})
}
