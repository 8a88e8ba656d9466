package input

import (
	"iter"
	"runtime"
	"slices"
)

// batchSize is large enough that passing a batch to a goroutine costs little compared with parsing it.
const batchSize = 256 << 10

// A batch contains copies of some documents, their parse results, and any error that followed them in the stream.
type batch[T any] struct {
	docs    []Document
	text    []byte
	err     error
	results []T
	parsed  chan struct{}
}

// Parse yields the result of parse for each document, in order, and runs parse on all cores. A document's Data
// stays valid until the iteration after the one that yields its result. No goroutine outlives the loop.
func Parse[T any](docs iter.Seq2[Document, error], parse func(Document) T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		count := 2 + 2*runtime.GOMAXPROCS(0)
		empty := make(chan *batch[T], count)
		full := make(chan *batch[T], count)
		for range count {
			empty <- &batch[T]{}
		}
		go fillBatches(docs, parse, empty, full)
		defer func() {
			close(empty)
			for b := range full {
				<-b.parsed
			}
		}()
		for b := range full {
			<-b.parsed
			for _, result := range b.results {
				if !yield(result, nil) {
					return
				}
			}
			if b.err != nil {
				var none T
				yield(none, b.err)
				return
			}
			*b = batch[T]{docs: b.docs[:0], text: b.text[:0]}
			empty <- b
		}
	}
}

func fillBatches[T any](docs iter.Seq2[Document, error], parse func(Document) T, empty <-chan *batch[T], full chan<- *batch[T]) {
	defer close(full)
	b := <-empty
	for d, err := range docs {
		if err != nil {
			b.err = err
			break
		}
		b.text = append(b.text, d.Data...)
		d.Data = slices.Clip(b.text[len(b.text)-len(d.Data):])
		b.docs = append(b.docs, d)
		if len(b.text) < batchSize {
			continue
		}
		full <- b.start(parse)
		b = <-empty
		if b == nil {
			return
		}
	}
	full <- b.start(parse)
}

func (b *batch[T]) start(parse func(Document) T) *batch[T] {
	b.parsed = make(chan struct{})
	go func() {
		defer close(b.parsed)
		for _, d := range b.docs {
			b.results = append(b.results, parse(d))
		}
	}()
	return b
}
