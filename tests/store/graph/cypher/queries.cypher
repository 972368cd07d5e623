// One query on each line, each aimed at a difference between the dialects. A final ORDER BY must break all ties.
// Column names, keywords as names, precedence
MATCH (o:Object) RETURN count(*), COUNT( DISTINCT o.label ), max(o.x1) + 1
WITH 1 AS a, 2 AS A, 3 AS end, 4 AS count, 5 AS `my name` RETURN *, a + A + end + count AS order
MATCH (index:Image)-[on:HAS_TAG]->(end) RETURN index.id, type(on), end {.key, count: 1}
RETURN 1 < 2 < 3, 3 > 2 > 2, (1 < 2) = true, 2 ^ 3 ^ 2, -2 ^ 2, 1 = 1 IN [true], 1<-1, NOT ((1 = 2) OR false), (1 + 2) * 3
WITH 5 AS a, 3 AS b RETURN (a)-(b), (a) - 1, 0x1F, 1e3, .5, -9223372036854775808
UNWIND range(1, 9) AS n RETURN n ORDER BY n DESCENDING OFFSET 2 LIMIT $number
// Strings
RETURN 'it\'s', "a \"b\"", 'a\\b\tc\n', '\u00e9\ud83d\udc0e', 'v_1 random() $text udf_trim', '\d'
RETURN size('e\u0301x'), left('e\u0301x', 1), right('xe\u0301', 1), reverse('e\u0301x'), substring('e\u0301x', 1, 1)
RETURN toUpper('straße é'), toLower('İÉΣ'), trim(' \ta\u3000'), ltrim(' \u00a0a '), rtrim(' a\n'), isEmpty('')
RETURN split('a,,b,', ','), split('', ','), split('abc', ''), replace('abc', '', 'x'), substring('abc', 5), right('abc', 0), right('abc', 9)
RETURN 'a' + null, 'a' + 1, 1.5 + 'a', 'a' + true, 1 STARTS WITH 'a', 'ab' =~ 'a', 'a1' =~ 'a\\d', 'É' =~ '(?i)é', 'ab' =~ 'a(?=b).'
MATCH (i:Image) RETURN i.id + i.taken, substring(i.taken, 5, 2), toInteger(left(i.taken, 4))
MATCH (t:Tag) RETURN t.pair, toInteger(t.value), toFloat(t.value), toBoolean(t.value)
RETURN toString(1.0), toString(1e7), toString(0.0001), toString(-1.25e-5), toString(true), toString(null), toString(0.1 + 0.2)
RETURN toInteger('1.9'), toInteger(' 1'), toInteger('007'), toInteger('010'), toInteger('1e2'), toInteger(-2.7), toInteger(true), toInteger('2024-05'), toFloat('.5'), toFloat('1.2.3'), toBoolean(' TRUE'), toBoolean(0)
// Numbers
RETURN 7 / 2, -7 / 2, -7 % 2, 7.5 % 2, 2 ^ 3, 1.0 / 0, 7 / 2.0, abs(-2), sign(-2.5), floor(2), ceil(2.1), log(10), log10(100), exp(1), sqrt(-1), pi(), e()
RETURN round(2.5), round(-2.5), round(1.005, 2), round(0.285, 2), round(-0.25, 1), round(-2.5, 0), round(5), round(1e300)
UNWIND [0.0, 1.0, null] AS x WITH x, x / x AS ratio RETURN x, ratio = ratio, ratio > 0, 0 < ratio, ratio <= 1, ratio <> 1, NOT ratio > 0, isNaN(ratio), ratio IN [ratio], sign(ratio)
MATCH (o:Object) WHERE (o.x1 - o.x1) / o.x1 >= 0 RETURN count(*)
MATCH (i:Image) RETURN i.id, CASE WHEN i.width = 500 THEN 0 ELSE 1000 / (i.width - 500) END
MATCH (o:Object) RETURN o.label, stdev(o.x1), stdevp(o.row_id), percentileCont(o.x1, 0.3), percentileDisc(o.row_id, 0.5), percentileCont(o.row_id, 1), percentileDisc(o.x1, 0)
MATCH (o:Object {label: 'none'}) RETURN count(*), sum(o.row_id), sum(o.x1), avg(o.x1), min(o.label), collect(o), stdev(o.x1), percentileCont(o.x1, 0.5)
MATCH (o:Object {label: 'none'}) RETURN 1 AS key, count(*)
MATCH (i:Image) RETURN sum(i.width) / count(*), sum(i.width) / 7, toFloat(sum(i.width)) / 7, sum(null), count(null), collect(null), max(null)
// Dates and times
MATCH (i:Image) WITH datetime(i.taken) AS t, localdatetime(i.taken) AS l RETURN t, l, date(t), t.year, l.hour, date(l).dayOfWeek, t.week, toString(t), toString(l), toString(date(t))
MATCH (i:Image) WHERE date(left(i.taken, 10)) >= date('2024-05-11') RETURN date(datetime(i.taken)) AS day, count(*), max(datetime(i.taken)) ORDER BY day
RETURN date('2024-05-01') = '2024-05-01', date('2024-05-01') < datetime('2025-01-01'), toString(datetime('2024-05-01T10:00:00.250Z')), date(null)
// Mixed types and nulls
RETURN 1 = '1', 1 <> '1', 1 < '1', 1 = 1.0, null = null, [1] = 1, true > false, coalesce(null, 1, 2.5), nullIf(1, 1), nullIf('a', 'b')
MATCH (o:Object) WHERE o.label = 1 OR o.row_id = '1' OR o.name = 'man' OR o.score = 1 RETURN o.row_id, o.name, o['label']
RETURN 1 IN [1, null], 2 IN [1, null], null IN [], null IN [1], 1 IN null, 1 IN ['1', 1.0], [1] IN [[1], [2]], {a: 1} IN [{a: 1}]
RETURN [1, null] = [1, null], [1, null] = [2, null], [] = [], {a: null} = {a: null}, {a: 1} = {b: 1}, [1, 'a'] = [1, 'a']
RETURN CASE null WHEN null THEN 1 ELSE 2 END, null AND false, null OR true, null XOR true, NOT null, -null, null.key
// Lists and maps
WITH [1, 2, 3] AS l RETURN l[0], l[-1], l[3], l[-4], l[null], l[1..], l[..-1], l[-5..2], l[2..1], l[1..null], l[5..], head([]), tail([]), last(l), reverse(l)
RETURN [1] + [2], [1] + 2, 0 + [1], [1] + null, [] + ['a'], range(1, 0), range(5, 0, -2), size([]), size([null]), [[1], []], [[], ['a']]
MATCH (s:Object)-[r:RELATION]->(o:Object) RETURN [s.label, r.score, o.row_id] AS mixed, [s.label, r.score][1], size([s.label, 1]), [s, o]
MATCH (o:Object) WITH o ORDER BY o.row_id WITH collect([o.label, o.row_id]) AS pairs UNWIND pairs[..5] AS pair RETURN pair[0], pair[1] + 1
UNWIND [{name: 'man', n: 1}, {n: null, name: 'dog'}] AS row MATCH (c:Concept {name: row.name}) RETURN c.name, row.n, row.other, row
RETURN {a: 1, A: 2}.A, {}, {b: {c: [1]}}.b.c[0], keys({a: null}), properties({a: 1})
MATCH (i:Image) WITH i, 1 AS one RETURN properties(i), size(keys(i)), i {.*, width: 0} AS changed, i {.id, .taken, .other, one}, [key IN keys(i) WHERE key = 'taken']
MATCH (i:Image)-[:HAS_OBJECT]->(o) WITH i, o ORDER BY o.row_id WITH i, collect(o) AS objects RETURN i.id, [x IN objects WHERE x:Object | x.label], reduce(area = 0, x IN objects | area + x.x2 - x.x1), reduce(text = '', x IN objects | text + x.label), any(x IN objects WHERE x.x1 > 10 AND i.width > 500)
RETURN any(x IN [1, null] WHERE x = 2), all(x IN [] WHERE false), none(x IN null WHERE true), single(x IN [1, null] WHERE x = 1), [x IN [1, 2] | [y IN [x, 5] | x * y]]
MATCH (i:Image)-[:HAS_OBJECT]->(o) WITH i, o ORDER BY o.label WITH i, collect(o.label) AS labels RETURN labels, count(*) AS n ORDER BY labels
// Nodes, relationships and labels
MATCH (n) RETURN labels(n) AS labels, count(*) ORDER BY labels
MATCH (n) WHERE n:Image OR n:Tag RETURN n, n:Vrd, n:Image:Tag
MATCH (n:Image|Tag) MATCH (n:Tag)<--(i) RETURN n.key, count(i)
MATCH (n:Unknown) RETURN count(*)
MATCH (i:Image) OPTIONAL MATCH (i)-[:UNKNOWN]->(x) RETURN count(*), count(x)
MATCH (i:Image)-[:RELATION]->(o) RETURN count(*)
MATCH (a)-[r]->(b) RETURN type(r), count(*), count(r.score), count(a.label)
MATCH (a)--(b) RETURN count(*)
MATCH (o:Object WHERE o.x1 > 10)-[r:RELATION|INSTANCE_OF WHERE r.score IS NULL OR r.score > 0.5]->(x) RETURN o.row_id, r, x
MATCH (:Object {label: 'hat'})-[r:RELATION]-() RETURN DISTINCT r, startNode(r).row_id, endNode(r)
MATCH ()-[r:RELATION]->() WITH r MATCH (a)-[r]->(b) RETURN a.row_id, b.row_id
MATCH (o:Object) WITH o ORDER BY o.x2, o.row_id WITH o.label AS label, head(collect(o)) AS first MATCH (first)<-[:HAS_OBJECT]-(i) RETURN label, i.id
MATCH (o:Object) WITH collect(o) AS objects UNWIND objects AS x MATCH (x)-[:RELATION]->(y) WHERE y IN objects RETURN count(*)
MATCH (a:Object) OPTIONAL MATCH (a)-[:RELATION]->(b:Object) RETURN a.row_id, coalesce(b, a).label, labels(b), b:Object, [b], {node: b}, b {.label}
// Relationship uniqueness, self-loops and paths
MATCH (a:Object)<--(i:Image)-->(b:Object) RETURN count(*)
MATCH (a:Concept)-[p:PREDICATE]-(b:Concept) RETURN a.name, p.name, b.name
MATCH (a:Object)-[:RELATION]->(b)-[:RELATION*1..2]-(c)-[:RELATION*1..2]->(d) RETURN count(*)
MATCH p = (:Image {id: 'id7'})-[:HAS_OBJECT|RELATION|INSTANCE_OF*]->(x) RETURN p, length(p)
MATCH p = (a:Object {label: 'hat'})<-[hops:RELATION*0..3]-(b) RETURN p, hops, [n IN nodes(p) | n.row_id]
MATCH (a:Object)-[:RELATION]->{1,2}(b)-[:RELATION]->+(c) RETURN count(*)
MATCH p = (a:Concept {name: 'cat'}) RETURN p, length(p), relationships(p)
MATCH (a:Concept {name: 'cat'}), (b:Concept) WHERE a <> b MATCH p = shortestPath((a)-[:PREDICATE*]->(b)) RETURN b.name, length(p)
MATCH p = allShortestPaths((:Concept {name: 'cat'})-[:PREDICATE*..4]-(:Concept {name: 'mat'})) RETURN p
MATCH (i:Image) OPTIONAL MATCH (i)-[r:HAS_TAG]->(:Tag {value: 'north'}) WITH r, count(*) AS n RETURN r IS NULL, n
MATCH (a:Object) OPTIONAL MATCH p = (a)-[hops:RELATION*2]->(:Object {label: 'hat'}) RETURN p, hops, count(*)
// Order through later clauses
MATCH (i:Image) WITH i ORDER BY i.path DESC MATCH (i)-[:HAS_TAG]->(:Tag {key: 'site'}) RETURN i.path LIMIT 7
MATCH (o:Object) WITH o ORDER BY o.x2 DESC, o.row_id RETURN DISTINCT o.label LIMIT 4
MATCH (o:Object) WITH o ORDER BY o.x2 DESC, o.row_id WITH o.label AS label, count(*) AS n RETURN collect(label)
MATCH (o:Object) WITH o.label AS label ORDER BY o.row_id LIMIT 20 WHERE o.x1 > 5 RETURN collect(label)
MATCH (i:Image) RETURN i.taken AS taken, count(*) ORDER BY count(*) DESC, i.taken DESC
MATCH (i:Image) RETURN i.width AS i ORDER BY i
MATCH (i:Image) WITH 1 AS one LIMIT 3 RETURN one
MATCH (i:Image) WITH count(*) AS n RETURN DISTINCT 'a' AS constant SKIP 1
MATCH (i:Image) RETURN count(*) SKIP 1
WITH 1 AS one SKIP 1 RETURN one
RETURN 1 AS one LIMIT 0
WITH 1 AS one WHERE one > 1 RETURN count(*), [null] + ['a']
MATCH (i:Image) RETURN i.width > 0 OR true AS always LIMIT 3
MATCH (:Image)-[:HAS_TAG]->(:Tag)<-[:HAS_TAG]-(i:Image) RETURN DISTINCT 0.0 AS zero
MATCH (i:Image) WITH i ORDER BY rand() LIMIT 5 RETURN count(DISTINCT i)
// Subqueries and unions
MATCH (i:Image) WHERE EXISTS { (i)-[:HAS_TAG]->(), (i)-[:HAS_OBJECT]->(o) WHERE o.x1 > 15 } AND NOT (i)-->(:Object {label: 'dog'}) RETURN i.id
MATCH (i:Image) WHERE EXISTS { MATCH (i)-[:HAS_OBJECT]->(o) WITH o.label AS label, count(*) AS n WHERE n > 2 RETURN label } RETURN i.id
MATCH (i:Image) RETURN i.id, COUNT { (i)-->(:Object)-[:RELATION]-() }, size([(i)-[:HAS_TAG]->(t) | t.key]), COLLECT { MATCH (i)-[:HAS_OBJECT]->(o) RETURN o.label ORDER BY o.row_id DESC LIMIT 2 }
MATCH (i:Image) OPTIONAL MATCH (i)-[:HAS_OBJECT]->(o) WHERE size([(o)-[r:RELATION]->() | r.score]) > 1 OPTIONAL MATCH (o)-[:INSTANCE_OF]->(c) RETURN i.id, o, c.name
MATCH (c:Concept) CALL (c) { MATCH (c)<-[:INSTANCE_OF]-(o) RETURN o ORDER BY o.score DESC, o.row_id LIMIT 2 } MATCH (o)<-[:HAS_OBJECT]-(i) RETURN c.name, i.id
UNWIND ['man', 'man', 'none'] AS name CALL { WITH name MATCH (o:Object {label: name}) RETURN count(*) AS n, max(o.x1) AS x } RETURN name, n, x
CALL { MATCH (i:Image) RETURN count(*) AS images } CALL { MATCH (o:Object) RETURN count(*) AS objects } RETURN images, objects
MATCH (o:Object) RETURN o.label AS name ORDER BY name LIMIT 300 UNION MATCH (c:Concept) RETURN c.name AS name UNION RETURN null AS name
RETURN 1 AS a, 'x' AS b UNION ALL RETURN 'y' AS b, 2.5 AS a
PROFILE MATCH (t:Tag) RETURN count(*)
EXPLAIN MATCH (t:Tag) RETURN t.key
// Nested lambdas, cycles, the order of an UNWIND, and subqueries of several parts
MATCH (i:Image)-->(o:Object) WITH i,collect(o.label) AS ls WHERE all(l IN ['man','dog'] WHERE any(x IN ls WHERE x=l)) RETURN i.id
UNWIND [[1,2],[3,3]] AS l RETURN l,[a IN l WHERE any(b IN l WHERE a<>b)] AS n
MATCH (t:Tag) RETURN t.key AS a,t.key AS b UNION ALL MATCH (t:Tag) RETURN t.key AS a,t.value AS b
MATCH (t:Tag) RETURN count(*) AS a,count(*) AS b UNION ALL MATCH (i:Image) RETURN count(*) AS a,count(i.taken) AS b
MATCH p=(a:Concept {name:'horse'})-[:PREDICATE*3]->(a) RETURN [n IN nodes(p)|n.name]
MATCH (a:Object)-[rs:RELATION*2]->(a) RETURN a.row_id,rs[0].score
MATCH (i:Image) RETURN size(collect(DISTINCT [i.taken])) AS m
MATCH (i:Image) CALL (i) { MATCH (i)-->(o:Object) WITH count(o) AS n WHERE n>3 RETURN count(*) AS m } RETURN i.id,m
MATCH (o:Object) WITH o.label AS l,count(*) AS n ORDER BY n DESC,l WITH collect(l) AS ls UNWIND ls AS l WITH DISTINCT l RETURN collect(l)[..3] AS top
UNWIND ['man','cat','dog','horse','hat'] AS l CALL (l) { MATCH (o:Object {label:l}) RETURN count(o) AS n } RETURN collect(l) AS ls
UNWIND [1,2,3] AS x WITH -x AS x ORDER BY -x LIMIT 1 RETURN x
RETURN range(1,0,5) AS k
MATCH (i:Image)-[:HAS_OBJECT]->() RETURN size(collect(DISTINCT i)) AS n
MATCH p=(i:Image)-[:HAS_OBJECT]->(o)-[:INSTANCE_OF]->(c) UNWIND nodes(p) AS n RETURN size(collect(DISTINCT n)) AS a,count(DISTINCT n) AS b
MATCH (i:Image) WHERE NOT EXISTS { MATCH (i)-->(o:Object) WITH count(o) AS n WHERE n>3 RETURN n } RETURN count(*)
MATCH (i:Image)-->(o:Object) WITH i,collect(o.x1) AS xs RETURN i.id,size([x IN range(1,9) WHERE x IN xs]) AS b
UNWIND [['a','b'],['c']] AS ls RETURN ls,all(l IN ['a','b'] WHERE any(x IN ls WHERE x=l)) AS b
MATCH (i:Image) OPTIONAL CALL (i) { MATCH (i)-[:HAS_TAG]->(t) RETURN t.key AS k } RETURN i.path,k
CALL () { MATCH (o:Object) RETURN o.label AS name UNION MATCH (c:Concept) RETURN c.name AS name } RETURN name ORDER BY name
MATCH (c:Concept) CALL (c) { MATCH (c)-[p:PREDICATE]->(x) RETURN x.name AS other, 'out' AS d UNION MATCH (c)<-[p:PREDICATE]-(x) RETURN x.name AS other, 'in' AS d } RETURN c.name,other,d
MATCH (i:Image) WHERE all(l IN ['man','dog'] WHERE EXISTS { (i)-[:HAS_OBJECT]->(:Object {label:l}) }) RETURN i.path
MATCH (o:Object) RETURN o.row_id ORDER BY o.row_id SKIP $number*2 LIMIT $number
MATCH (o:Object) RETURN CASE o.label WHEN 'man','men','person' THEN 'human' ELSE 'other' END AS g,count(*)
MATCH (o:Object) WITH o,{man:'human',dog:'animal'} AS m RETURN m[o.label] AS g,count(*)
MATCH (n:Concept) RETURN n.name,toIntegerOrNull(split(n.name,' ')[1]) AS k
MATCH (t:Tag) WHERE toFloatOrNull(t.value) IS NOT NULL RETURN t.value
MATCH (i:Image) WHERE date(datetime(i.taken))>=date({year:2024,month:5,day:1}) RETURN count(*)
MATCH (i:Image)-->(o:Object) WITH i,collect(o) AS os RETURN i.path,size([o IN os WHERE (o)-[:RELATION]->()]) AS n
MATCH (i:Image) OPTIONAL MATCH (i)-[:HAS_OBJECT]->(o) WHERE COUNT { (o)-[:RELATION]-() }>1 RETURN i.id,count(o)
MATCH (i:Image) WHERE EXISTS { MATCH (i)-->(:Object {label:'cat'}) UNION MATCH (i)-->(:Tag {value:'north'}) } RETURN i.id
MATCH (i:Image) CALL (i) { UNWIND ['man','dog'] AS l MATCH (i)-->(o:Object {label:l}) RETURN count(o) AS n } RETURN i.id,n
MATCH (i:Image)-->(o:Object) WITH i,collect(o.score) AS ss CALL (ss) { UNWIND ss AS s RETURN max(s) AS m } RETURN i.id,m
MATCH (i:Image)-->(o:Object) WITH i,collect(o.label) AS ls RETURN i.id,COLLECT { UNWIND ls AS l RETURN DISTINCT l ORDER BY l } AS sorted
CALL { MATCH (o:Object) RETURN o.label AS name UNION ALL MATCH (c:Concept) RETURN c.name AS name } RETURN name,count(*) AS n ORDER BY name
MATCH (o:Object) RETURN o.label,o.row_id ORDER BY o.row_id LIMIT toInteger($number)
MATCH (i:Image) RETURN [i.width,i.height] AS size,count(*) ORDER BY size
MATCH (t:Tag) RETURN t.key,count { (t)<-[:HAS_TAG]-() } AS n,btrim(t.value) AS v
MATCH (t:Tag) RETURN t.key || ':' || t.value AS v
MATCH (t:Tag) CALL () { MATCH (c:Concept) RETURN c.name AS n ORDER BY n LIMIT 2 } RETURN t.pair,n
CALL () { MATCH (c:Concept) RETURN c.name AS n ORDER BY n LIMIT 2 } CALL () { MATCH (t:Tag) RETURN t.pair AS p ORDER BY p LIMIT 2 } RETURN n,p
MATCH (o:Object) WITH o.label AS l,o.score AS s RETURN l,sum(s) AS s ORDER BY sum(s) DESC,l
MATCH (i:Image) WHERE i.path =~ '(?iu).*ÉTÉ.*' RETURN count(*)
MATCH (n:Tag) RETURN n UNION MATCH (n:Concept) RETURN n
MATCH (i:Image) RETURN i.id, COLLECT { MATCH (i)-->(o:Object) RETURN o.row_id ORDER BY o.row_id SKIP 2 LIMIT 2 }, COUNT { MATCH (i)-->(o:Object) RETURN o LIMIT 0 }
