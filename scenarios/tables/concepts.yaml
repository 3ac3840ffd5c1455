# The concepts to detect in photos. In $EBBTIDE_HOME/concepts.yaml, `concepts` adds to this list or rewords an entry,
# `without` drops entries, and any other key replaces the one here. No photo is decoded again.
# A bare name has the prompt "a photo of NAME". A name with a text has that text as its prompt.
concepts: {
  # People
  person, man, woman, child, baby, toddler, teenager, elderly person, couple, family, group of people, crowd, friends,
  portrait, selfie, face, bride, groom, musician, athlete, dancer, student, soldier, worker, speaker at a podium,
  audience,
  # Moods and what people do
  smile, laughter, joy, cheering, hug, kiss, crying, anger, sleeping, dancing, singing, eating, drinking, cooking,
  playing, running, swimming, hiking, cycling, skiing, surfing, climbing, fishing, camping, shopping, reading,
  working, jumping, posing, toast,
  # Occasions
  wedding, birthday, party, graduation, christmas, halloween, easter, carnival, parade, festival, concert, theatre,
  conference, meeting, ceremony, protest, fireworks, picnic, barbecue, dinner, exhibition, entertainment,
  funeral: a coffin with mourners at a funeral, baptism: a priest baptising a baby at a font,
  # Sport
  football, american football, basketball, baseball, tennis, golf, ice hockey, gymnastics, horse riding, motor race,
  skateboarding, ice skating, volleyball, sailing, marathon, stadium, gym, swimming pool,
  # Nature
  landscape, mountain, hill, valley, forest, tree, flower, garden, park, field, meadow, desert, beach, sea, lake,
  river, waterfall, island, cave, rock, snow, ice, sky, clouds, sunset, sunrise, rainbow, rain, storm, fog, night,
  stars, moon, autumn leaves, fire, underwater,
  # Animals
  animal, dog, cat, horse, cow, sheep, pig, bird, duck, fish, insect, butterfly, spider, snake, rabbit, deer, bear,
  lion, elephant, monkey, dolphin, zoo, aquarium,
  # Places
  city, skyline, street, village, market, building, house, church, castle, palace, ruins, monument, statue, fountain,
  tower, bridge, harbour, lighthouse, farm, factory, construction site, museum, library, school, hospital, hotel,
  restaurant, bar, shop, airport, station, amusement park, playground, cemetery, stage, car park, road,
  # Indoors
  living room, kitchen, bedroom, bathroom, office, classroom, corridor, stairs, door, window, furniture, table, bed,
  christmas tree, decorations,
  # Vehicles
  car, bus, truck, motorcycle, bicycle, train, aeroplane, boat, ship, tractor, roller coaster, carousel, ferris wheel,
  # Food
  food, cake, dessert, fruit, vegetables, bread, pizza, meat, salad, coffee, wine, beer, cocktail,
  # Objects
  gift, balloons, candles, toy, costume, clothes, shoes, jewellery, book, computer, phone, television, camera, musical
  instrument, tool, flag, trophy, painting, drawing, sculpture, graffiti, sign, poster, rubbish, money,
  # Photographic styles
  close-up, aerial view, panorama, silhouette, reflection, black and white,
  # Records, and images that are not photographs
  screenshot: a screenshot of a phone or computer screen,
  receipt: a shop receipt or till slip with prices,
  document: a page of printed text,
  handwriting: a handwritten note,
  whiteboard: a whiteboard with notes,
  slide: a presentation slide,
  ticket: a ticket or boarding pass,
  menu: a restaurant menu,
  identity card: a passport or identity card,
  business card: a business card,
  barcode: a barcode or QR code,
  map: a map,
  chart: a chart or diagram,
  logo: a logo or icon,
  cartoon: a cartoon or clip art,
  meme: an internet meme with a caption
}

# Inputs of the prior. Each is the probability that a prompt under `are` matches a photo better than all under `against`.
people:
  are: [a photo of a person, a photo of a child, a photo of a couple, a photo of a family, a photo of a group of friends, a portrait]
  against: [a photo of a landscape, a photo of a building, a photo of an object, a photo of food, a photo of an animal,
    a photo of an empty room, a photo of a vehicle, a photo of a sign, a photo of decorations, a photo of a distant crowd]
joy:
  are: [happy people smiling at the camera, people laughing together, people cheering and celebrating, a smiling child, people hugging]
  against: [people seen from behind, bored people looking away, people standing around, a person looking down, a serious face,
    a scene without people]
beauty:
  are: [a beautiful photo, a stunning view, a well composed photograph]
  against: [a boring snapshot, a cluttered photo, a badly framed photo]
# These are compared with all the concepts above that `records` does not name.
records: [screenshot, receipt, document, handwriting, whiteboard, slide, ticket, menu, identity card, business card, barcode,
  chart, logo, meme]
accidents: [an accidental blurry photo, a photo of the floor, a photo of a ceiling, a finger covering the camera lens,
  a black image, a blank image, a blurred out of focus image, random noise]
