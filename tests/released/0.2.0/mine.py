def choose(decision):
    def cost(place):
        return place.expected_cost * (1 + decision.random / 4) + 0.002 * place.load / place.cores

    return min(decision.places, key=cost)
