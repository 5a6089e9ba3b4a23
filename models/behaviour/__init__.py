"""Step 3: p(response | stimulus), with the measurement integrated out.

Each route is one way to do that integral, in a file of its own with the same parts: a dataclass of
arrays that the trials fix, `plan` to build it, and a call that maps parameter values to behaviour.
`structure` picks the route, and `Integrand.resolution` sets how finely it works.
"""
