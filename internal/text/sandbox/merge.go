package sandbox

// A merger is one of sprig's functions that merge maps into the first.
type merger = func(into map[string]any, from ...map[string]any) (any, error)

// inOrder wraps merge to take one key at a time, in sorted order. Sprig takes keys in random order, which changes the
// result when two keys refer to the same map. It also never returns once a merge has made a map contain itself.
func (w *workLimit) inOrder(merge merger) merger {
	var walk func(into, from map[string]any, depth int) error
	walk = func(into, from map[string]any, depth int) error {
		if depth > maxDepth {
			return errTooDeep
		}
		for _, key := range sortedKeys(from) {
			err := w.spend(valueCost)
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
