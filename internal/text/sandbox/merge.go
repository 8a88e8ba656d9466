package sandbox

// A merger is one of sprig's functions that merge maps into the first.
type merger = func(into map[string]any, from ...map[string]any) (any, error)

// inOrder makes merge take one key at a time, sorted. By itself it takes them at
// random, which shows where two keys hold the same map, and it never returns
// from a map that it has made to hold itself.
func (b *budget) inOrder(merge merger) merger {
	var walk func(into, from map[string]any, depth int) error
	walk = func(into, from map[string]any, depth int) error {
		if depth > maxDepth {
			return errTooDeep
		}
		for _, key := range sortedKeys(from) {
			err := b.spend(unit)
			if err != nil {
				return err
			}
			inner, _ := into[key].(map[string]any)
			if more, isMap := from[key].(map[string]any); isMap && len(inner) > 0 && more != nil {
				err = walk(inner, more, depth+1)
			} else {
				_, err = merge(into, map[string]any{key: from[key]})
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	return func(into map[string]any, from ...map[string]any) (any, error) {
		if into == nil {
			into = map[string]any{}
		}
		for _, source := range from {
			if err := walk(into, source, 0); err != nil {
				return nil, err
			}
		}
		return into, nil
	}
}
