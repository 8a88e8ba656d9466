package engine

import (
	"bytes"
	"compress/flate"
	"fmt"
	"io"
	"slices"
	"sync"

	"gpufleet.dev/gpufleet/internal/acm"
)

// packedFiles are one cluster's, kept from its check until every cluster has
// passed. Policies repeat themselves so much that they shrink to a small fraction.
type packedFiles struct {
	elements []string
	sizes    []int
	deflated []byte
}

var deflaters = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, flate.BestSpeed) // only the level could be wrong
	return w
}}

func pack(files []acm.File) *packedFiles {
	var buffer bytes.Buffer
	p, w := &packedFiles{}, deflaters.Get().(*flate.Writer)
	defer deflaters.Put(w)
	w.Reset(&buffer)
	for _, f := range files {
		p.elements, p.sizes = append(p.elements, f.Element), append(p.sizes, len(f.Data))
		_, _ = w.Write(f.Data) // a buffer takes all
	}
	_ = w.Close()
	p.deflated = slices.Clone(buffer.Bytes())
	return p
}

func (p *packedFiles) unpack() []acm.File {
	files, r := make([]acm.File, len(p.elements)), flate.NewReader(bytes.NewReader(p.deflated))
	for i, element := range p.elements {
		files[i] = acm.File{Element: element, Data: make([]byte, p.sizes[i])}
		if _, err := io.ReadFull(r, files[i].Data); err != nil {
			panic(fmt.Sprintf("engine: what was deflated does not inflate: %v", err))
		}
	}
	return files
}
