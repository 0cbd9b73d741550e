package api

// Label is how a node or a warehouse is named to people: one that is simulated says so.
func Label(name string, simulated bool) string {
	if simulated {
		return name + " (simulated)"
	}
	return name
}

// Label is the node's name for people.
func (n Node) Label() string { return Label(n.Name, n.Simulated) }

// Label names the event's node for people.
func (e FleetEvent) Label() string { return Label(e.Node, e.Simulated) }

// Label is the warehouse's name for people.
func (w Warehouse) Label() string { return Label(w.Name, w.Simulated) }
