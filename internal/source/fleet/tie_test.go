package fleet

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const testUID = "0b7c1f52-6a0e-4d55-9a51-3f1d2c4e8a77"

func TestTheTieIsAddedInTheStyleOfTheFile(t *testing.T) {
	utf16 := func(order unicode.Endianness, text string) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "UID\r", testUID+"\r"))
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	const crlf, tiedCRLF = "# Zürich\r\nvalueFiles: []\r\n", "# Zürich\r\nvalueFiles: []\r\nkubeSystemUID: UID\r\n"
	for name, c := range map[string]struct{ file, want string }{
		"comments":          {"# prod\nvalueFiles:\n  - a.yaml # first\n\n# end\n", "# prod\nvalueFiles:\n  - a.yaml # first\n\n# end\nkubeSystemUID: UID\n"},
		"no last line end":  {"valueFiles: [] # none", "valueFiles: [] # none\nkubeSystemUID: UID\n"},
		"empty":             {"", "kubeSystemUID: UID\n"},
		"only a comment":    {"# prod\n", "# prod\nkubeSystemUID: UID\n"},
		"indented":          {"---\n  valueFiles: []\n", "---\n  valueFiles: []\n  kubeSystemUID: UID\n"},
		"a document's end":  {"---\nvalueFiles: []\n...\n", "---\nkubeSystemUID: UID\nvalueFiles: []\n...\n"},
		"two documents":     {"valueFiles: []\n---\ncontext: a\n", "kubeSystemUID: UID\nvalueFiles: []\n---\ncontext: a\n"},
		"an open last text": {"note: |\n  text", "kubeSystemUID: UID\nnote: |\n  text"},
		"JSON":              {"# {}\n{\"valueFiles\": []}\n", "# {}\n{\"kubeSystemUID\": \"UID\", \"valueFiles\": []}\n"},
		"an empty flow map": {"{}\n", "{\"kubeSystemUID\": \"UID\"}\n"},
		"CRLF":              {crlf, tiedCRLF},
		"a UTF-8 mark":      {"\ufeff" + crlf, "\ufeff" + tiedCRLF},
		"UTF-16LE":          {utf16(unicode.LittleEndian, crlf), utf16(unicode.LittleEndian, tiedCRLF)},
		"UTF-16BE":          {utf16(unicode.BigEndian, crlf), utf16(unicode.BigEndian, tiedCRLF)},
		"already tied":      {"kubeSystemUID: 'UID'\n", "kubeSystemUID: 'UID'\n"},
	} {
		t.Run(name, func(t *testing.T) {
			withUID := strings.NewReplacer("kubeSystemUID", "kubeSystemUID", "UID", testUID).Replace
			got, err := WithTie([]byte(withUID(c.file)), testUID)
			if err != nil || string(got) != withUID(c.want) {
				t.Errorf("got %q, %v; want %q", got, err, withUID(c.want))
			}
		})
	}
}

func TestATieIsNeverReplaced(t *testing.T) {
	if _, err := WithTie([]byte("kubeSystemUID: another\n"), testUID); !errors.Is(err, ErrTiedElsewhere) {
		t.Errorf("got %v", err)
	}
}

func TestTheTieLeavesTheDigestAlone(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("../../../examples/campus")); err != nil {
		t.Fatal(err)
	}
	read := func() *Cluster {
		repo, err := Open(dir)
		if err != nil {
			t.Fatal(err)
		}
		c, err := repo.Cluster("campus")
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	untied := read()
	path := filepath.Join(dir, "fleet", "campus.yaml")
	file, readErr := os.ReadFile(path)
	file, editErr := WithTie(file, testUID)
	if err := errors.Join(readErr, editErr, os.WriteFile(path, file, 0o600)); err != nil {
		t.Fatal(err)
	}
	if tied := read(); tied.UID != testUID || tied.Digest() != untied.Digest() {
		t.Errorf("the UID is %q, and the digest went from %s to %s", tied.UID, untied.Digest(), tied.Digest())
	}
}
