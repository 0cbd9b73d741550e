package ebs

import (
	"fmt"
	"maps"
	"math"
	"slices"
)

// Price is what one volume type costs, in dollars a month. gp3's baseline IOPS and throughput are free.
type Price struct {
	PerGiB        float64 `yaml:"per_gib"`
	PerIOPS       float64 `yaml:"per_iops"`
	PerThroughput float64 `yaml:"per_throughput"` // for each MiB/s
}

// Prices holds a Price for each volume type.
type Prices map[string]Price

// HoursAMonth is the length of the month that prices are for.
const HoursAMonth = 730

// DefaultPrices are the list prices of us-east-1.
func DefaultPrices() Prices {
	prices := Prices{}
	for _, name := range []string{"gp3", "gp2", "io1", "io2", "st1", "sc1", "standard"} {
		prices[name] = listPrice(name)
	}
	return prices
}

func listPrice(name string) Price {
	t, _ := typeOf(name)
	p := Price{PerGiB: t.perGiB, PerIOPS: t.perIOPS}
	if name == "gp3" {
		p.PerThroughput = 0.04
	}
	return p
}

// Validate reports an unknown type, or a price that cannot be one.
func (p Prices) Validate() error {
	for _, name := range slices.Sorted(maps.Keys(p)) {
		if err := CheckType(name); err != nil {
			return err
		}
		for _, dollars := range []float64{p[name].PerGiB, p[name].PerIOPS, p[name].PerThroughput} {
			if dollars < 0 || math.IsNaN(dollars) || math.IsInf(dollars, 0) {
				return fmt.Errorf("%s cannot cost %v: give dollars a month, zero or more", name, dollars)
			}
		}
	}
	return nil
}

// Monthly is the cost of one volume. A type that p leaves out has its list price.
func (p Prices) Monthly(s Spec, gib int) float64 {
	price, ok := p[s.Type]
	if !ok {
		price = listPrice(s.Type)
	}
	iops := s.IOPS
	if s.Type == "gp3" {
		iops = max(0, iops-gp3IOPS)
	}
	return price.PerGiB*float64(gib) + price.PerIOPS*float64(iops) + price.PerThroughput*float64(max(0, s.Throughput-gp3Throughput))
}

// SpaceCost is what so many GiB of a type cost a month, without provisioned IOPS and throughput. A smaller volume would save only that.
func SpaceCost(volumeType string, gib int) float64 {
	s := Spec{Type: volumeType}
	return s.MonthlyCost(gib) - s.MonthlyCost(0)
}
