package constraint

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// A path addresses one measurement: Type.Subtype.Key, or Type.Subtype[selector].Key.
type path struct {
	measurementType, subtype, key string
	// item is nil where the key belongs to the subtype itself.
	item *selector
}

// A selector picks an item by the value of a key, or by index where the key is empty.
type selector struct {
	key, value string
	index      int
}

var errPathForm = errors.New("write the name as Type.Subtype.Key or Type.Subtype[selector].Key")

func parsePath(name string) (path, error) {
	measurementType, rest, _ := strings.Cut(name, ".")
	p := path{measurementType: measurementType}
	i := strings.IndexAny(rest, ".[")
	if i < 0 {
		return path{}, errPathForm
	}
	switch {
	case rest[i] == '[':
		raw, key, _ := strings.Cut(rest[i+1:], "]")
		key, dotted := strings.CutPrefix(key, ".")
		if !dotted {
			return path{}, errPathForm
		}
		item, err := parseSelector(raw)
		if err != nil {
			return path{}, err
		}
		p.subtype = rest[:i]
		p.item = &item
		p.key = key
	case measurementType == typeSystemD:
		// The subtype is a unit, such as containerd.service.
		i = strings.LastIndexByte(rest, '.')
		fallthrough
	default:
		p.subtype = rest[:i]
		p.key = rest[i+1:]
	}
	if p.subtype == "" || p.key == "" {
		return path{}, errPathForm
	}
	return p, nil
}

func parseSelector(raw string) (selector, error) {
	if key, value, _ := strings.Cut(raw, "="); key != "" && value != "" {
		return selector{key: key, value: value}, nil
	}
	if index, err := strconv.Atoi(raw); err == nil && index >= 0 {
		return selector{index: index}, nil
	}
	return selector{}, fmt.Errorf("the selector %q is neither an index nor key=value", raw)
}

// read returns the value of the measurement. Its error is a phrase that can follow "there is".
func (p path) read(m snapshot.Measurements) (string, error) {
	s, ok := m.Subtype(p.measurementType, p.subtype)
	if !ok {
		return "", ErrMissing
	}
	item := snapshot.Item{Data: s.Data}
	if p.item != nil {
		switch matches := p.item.pick(s.Items); len(matches) {
		case 0:
			return "", fmt.Errorf("%w: no item matches the selector", ErrMissing)
		case 1:
			item = matches[0]
		default:
			return "", fmt.Errorf("more than one measurement: %d items match the selector", len(matches))
		}
	}
	if value, ok := field(item, p.key); ok {
		return value, nil
	}
	if s.Data[cloud.KeyPoolCount].Text == "0" {
		return "", fmt.Errorf("%w: the cloud lists no GPU pool", ErrMissing)
	}
	return "", ErrMissing
}

// detail lists the cloud's node pools if the measurement summarises them, and otherwise returns "".
func (p path) detail(m snapshot.Measurements) string {
	s, _ := m.Subtype(p.measurementType, p.subtype)
	if pools, ok := s.Data[cloud.KeyPools]; ok && p.key != cloud.KeyPools {
		return fmt.Sprintf(" (pools: %q)", pools.Text)
	}
	return ""
}

func (s selector) pick(items []snapshot.Item) []snapshot.Item {
	var matches []snapshot.Item
	for i, item := range items {
		value, _ := field(item, s.key)
		if s.key == "" && i == s.index || s.key != "" && value == s.value {
			matches = append(matches, item)
		}
	}
	return matches
}

// field looks in an item's data first, and then in its context.
func field(item snapshot.Item, key string) (string, bool) {
	value, ok := item.Data[key]
	if !ok {
		value, ok = item.Context[key]
	}
	return value.Text, ok
}
