package input

import (
	"iter"
	"slices"
)

const (
	// batchSize is enough text that handing it over costs little beside parsing it.
	batchSize = 256 << 10
	batches   = 4
)

// A batch is copies of documents, and the error that followed them.
type batch struct {
	docs []Document
	text []byte
	err  error
}

// Ahead yields what docs does, and finds the next documents on another goroutine
// meanwhile. That goroutine has ended when the loop has.
func Ahead(docs iter.Seq2[Document, error]) iter.Seq2[Document, error] {
	return func(yield func(Document, error) bool) {
		empty, full := make(chan *batch, batches), make(chan *batch, batches)
		for range batches {
			empty <- &batch{}
		}
		go fillBatches(docs, empty, full)
		defer func() {
			close(empty)
			for range full {
			}
		}()
		for b := range full {
			if slices.ContainsFunc(b.docs, func(d Document) bool { return !yield(d, nil) }) {
				return
			}
			if b.err != nil {
				yield(Document{}, b.err)
				return
			}
			b.docs, b.text = b.docs[:0], b.text[:0]
			empty <- b
		}
	}
}

func fillBatches(docs iter.Seq2[Document, error], empty <-chan *batch, full chan<- *batch) {
	defer close(full)
	b := <-empty
	for d, err := range docs {
		if b.err = err; err != nil {
			break
		}
		b.text = append(b.text, d.Data...)
		d.Data = slices.Clip(b.text[len(b.text)-len(d.Data):])
		if b.docs = append(b.docs, d); len(b.text) >= batchSize {
			full <- b
			if b = <-empty; b == nil {
				return
			}
		}
	}
	full <- b
}
