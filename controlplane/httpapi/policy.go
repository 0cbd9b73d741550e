package httpapi

func (*Handler) policyRoutes(*spec) []Route { return nil }
