"""Constructions that both extractors must handle: (sentence, all of its triplets in written form)."""

CAPTIONS = [
    ("The lamp is in front of the mirror.", "lamp/in front of/mirror"),
    ("Two men are sitting on a wooden bench.", "man/sit on/bench"),
    ("A red and white kettle", ""),
    (
        "A tall woman in a green coat and boots, sitting on a stool, a cat on her lap.",
        "woman/in/coat, woman/in/boot, woman/sit on/stool, cat/on/lap, woman/have/lap",
    ),
    ("There is a vase on top of the piano.", "vase/on top of/piano"),
    ("A boy picks up a red ball.", "boy/pick up/ball"),
    ("A cart is being pulled by two horses.", "cart/pull by/horse"),
    ("A man and a woman are holding umbrellas.", "man/hold/umbrella, woman/hold/umbrella"),
    ("A girl is wearing a hat and a scarf.", "girl/wear/hat, girl/wear/scarf"),
    ("A man who is riding a horse is waving at a child.", "man/ride/horse, man/wave at/child"),
    ("A bird perched on a branch.", "bird/perch on/branch"),
    ("The dog's collar lies on the floor.", "dog/have/collar, collar/lie on/floor"),
    ("A group of children standing under a tree.", "child/stand under/tree"),
    ("A bus waits at a traffic light.", "bus/wait at/traffic light"),
    ("woman riding horse", "woman/ride/horse"),
    ("A man in a blue shirt standing in a garden.", "man/in/shirt, man/stand in/garden"),
    ("A woman carries a basket on her head.", "woman/carry/basket, basket/on/head, woman/have/head"),
    ("A snow-covered roof", "snow/cover/roof"),
    ("The man is not wearing a hat.", ""),
    ("A boy without a helmet", ""),
]
# These sentences have more triplets than the expected one.
PARTIALLY_SPECIFIED_CAPTIONS = [
    ("Several boats are moored next to a small hut in a harbour.", "boat/moor next to/hut"),
    ("Two grey wolves snarling at each other while lying on a rock.", "wolf/lie on/rock"),
]
BOOKS = [
    ("She sat on the bench.", "person/sit on/bench"),
    ("Tom rode a horse.", "person/ride/horse"),
    ("Mrs. Hale opened the window and looked at the garden.", "person/open/window, person/look at/garden"),
    ("The cat lay under the table.", "cat/lie under/table"),
    ("The old man took off his hat.", "man/take off/hat"),
    ('"Good day," he said, and opened the gate.', "person/open/gate"),
    ("He had no idea.", ""),
    ("He had an idea.", ""),
    ("She walked to London.", ""),
]
# With the flag that `--keep all` gives the sentence's triplet.
FLAGGED_SENTENCES = [
    ("He did not ride the horse.", "person/ride/horse", "negated"),
    ("She never wore a bonnet.", "person/wear/bonnet", "negated"),
    ("There was no fire in the stove.", "fire/in/stove", "negated"),
    ("Nobody sat on the sofa.", "nobody/sit on/sofa", "negated"),
    ("If the boy climbed the tree, he would fall.", "boy/climb/tree", "hypothetical"),
    ("She wanted to ride the pony.", "person/ride/pony", "hypothetical"),
    ("The girl might open the gate.", "girl/open/gate", "hypothetical"),
    ("Did the dog eat the bone?", "dog/eat/bone", "hypothetical"),
    ("He ran as if a wolf chased the horse.", "wolf/chase/horse", "figurative"),
    ("She stood there like a statue in a garden.", "statue/in/garden", "figurative"),
    ("The picture caught her eye.", "picture/catch/eye", "figurative"),
    ("The news reached his ears.", "person/have/ear", "figurative"),
    ('"I rode the horse," said the boy.', "person/ride/horse", "uncertain"),
    ("He had an idea.", "person/have/idea", "abstract"),
]
